#pragma once

#include <sys/uio.h>

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "common/bytes.h"
#include "common/hash.h"
#include "common/status.h"
#include "server/runtime/priority.h"

namespace chunkfeed::server {

// One state of a file or folder. The hashes mean something only beside the same backend's.
struct Version {
  int64_t size = 0;
  // Stays the same if only attributes change, or if a writer hides its change.
  uint64_t content = 0;
  // Differs after any change. Never 0.
  uint64_t revision = 0;
  // False if a change made now might leave the revision as it is, as within a tick of a clock.
  bool settled = true;
  // What others may have noted of it. Each is 0 if the backend has none.
  uint64_t etag = 0;       // as EtagHash gives it
  int64_t modified_s = 0;  // since 1970
};

// The same with quotes or without, and for a weak tag. 0 for none.
inline uint64_t EtagHash(std::string_view etag) {
  if (etag.starts_with("W/")) etag.remove_prefix(2);
  if (etag.size() >= 2 && etag.front() == '"') etag = etag.substr(1, etag.size() - 2);
  return etag.empty() ? 0 : ExtendWithText(0, etag) | 1;
}

struct ByteRange {
  int64_t offset = 0;
  int64_t bytes = 0;

  // What a file of that size has of it. A negative offset counts from the end.
  ByteRange Inside(int64_t size) const {
    const int64_t begin = std::clamp<int64_t>(offset < 0 ? size + offset : offset, 0, size);
    return {begin, std::min(bytes, size - begin)};
  }
};

// A range of a file, and the memory that it goes to.
struct Extent {
  int64_t offset;
  MutableBytes into;
};

// A backend may ignore any of these.
struct ReadHints {
  Requester requester;
  bool bypass_cache = false;  // the data is too large for the backend's cache
};

// One version of a file, open for reading. Thread-safe.
class Object {
 public:
  using Done = absl::AnyInvocable<void(absl::Status)>;

  explicit Object(const Version& version) : version_(version) {}
  virtual ~Object() = default;

  const Version& version() const { return version_; }
  int64_t size() const { return version_.size; }

  // Fills every extent from this version, or fails. Extents may come in any order and overlap in
  // the file. It never waits: `done` runs before it returns or on another thread, and must be
  // brief. The object and the memory must last until then, and are not touched afterwards.
  virtual void Read(std::vector<Extent> extents, const ReadHints& hints, Done done) const = 0;

  // Fills `into`, which lies inside the file, and blocks. For metadata: what it reads may be torn
  // by a writer, which the next Read then reports.
  virtual absl::Status ReadBlocking(int64_t offset, MutableBytes into) const = 0;

  // Fills `into` if the backend's cache has it all. Never waits. With `check`, the bytes are known
  // to be of this version.
  virtual bool TryRead(int64_t /*offset*/, std::span<const iovec> /*into*/, bool /*check*/) const {
    return false;
  }

  // A range that it has in memory for as long as it lasts, or else nothing.
  virtual Bytes Held(ByteRange /*range*/) const { return {}; }

  // Whether a read is a request, which takes milliseconds however little it asks for.
  virtual bool ReadsByRequest() const { return false; }

  // Starts to bring the whole file into the backend's cache. It may block, but not for the bytes.
  virtual void StartPreload() const {}

  // Whether a writer may be changing it without changing its version, as through a memory map.
  // Never waits.
  virtual bool MayChangeUnseen() const { return false; }

 private:
  const Version version_;
};

// The error for a file that no longer belongs to the dataset as it was opened.
inline absl::Status ChangedError() {
  return Unusable("it was changed while the dataset was being read");
}

inline absl::Status EndsEarlyError(int64_t size, int64_t wanted_end) {
  return Damaged("the file ends at byte {}, before byte {} (cut short?)", size, wanted_end);
}

}  // namespace chunkfeed::server
