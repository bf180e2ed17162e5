// Looking at a dataset, and reading one field whole.

#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "chunkfeed/error.h"
#include "chunkfeed/location.h"

namespace chunkfeed {

// How to reach a daemon.
struct Server {
  // "host:port", "unix:PATH" or "dns:///name:port"; a dataset is then relative to that
  // daemon's root. If empty, a dataset is a local path, served by a private daemon.
  std::string address = {};
  // How long to go without progress before an Error.
  double timeout_seconds = 60;
};

struct FieldInfo {
  std::string name;
  std::string problem;  // why it cannot be served; if set, the rest is empty
  std::string dtype;    // NumPy's name, such as "float32" or "datetime64[s]"
  std::vector<int64_t> shape;
  std::vector<int64_t> chunk_shape;     // the inner chunk's, if sharded
  std::vector<std::string> dimensions;  // a name or "" for each axis
  std::vector<std::string> codecs;
  bool coordinate = false;  // so not delivered by default
};

struct DatasetInfo {
  std::string format;
  std::vector<FieldInfo> fields;
};

struct FieldValues {
  FieldInfo info;
  std::vector<std::byte> bytes;  // as stored, in C order and native byte order
};

CHUNKFEED_API DatasetInfo Info(const Location& dataset, const Server& server = {});

// `field` may be empty where the dataset has only one.
CHUNKFEED_API FieldValues Read(const Location& dataset, const std::string& field = {},
                               const Server& server = {});

}  // namespace chunkfeed
