// The commands of `chunkfeed`. Each prints its result, or throws as the library does.

#pragma once

#include <optional>
#include <string>

#include "chunkfeed/loader.h"

namespace chunkfeed::cli {

struct Target {
  std::string dataset;
  Server server;
  bool json = false;
};

// A dataset's fields. With no dataset, or a folder that is none, the datasets there.
void Ls(const Target& target);

// The file appears only once it is whole.
void Get(const Target& target, const std::string& field, const std::string& output);

struct ProbeLimits {
  int64_t epochs = 1;
  std::optional<double> seconds;
};

void Probe(const Target& target, LoaderOptions options, const ProbeLimits& limits);

}  // namespace chunkfeed::cli
