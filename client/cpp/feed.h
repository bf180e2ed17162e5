#pragma once

#include <memory>
#include <optional>
#include <string>

#include "client/cpp/pass.h"

namespace chunkfeed::client {

// What stands behind a Loader, in C++ or Python: which pass comes next, and the state.
// Members that Loader has too do what it says, and all throw as it does.
class Feed {
 public:
  Feed(const Location& dataset, LoaderOptions options);

  const v1::Schema& schema() const { return source_->schema(); }
  // Passes on the schema's, for a host language with no way of its own.
  void TellWarnings() const;

  // For a host language that knows the job better than the environment does. What the options
  // give stands. The rank counts from the next pass, and the result is true if another was in
  // use. The device counts only before the first pass.
  bool SetRank(int64_t rank, int64_t world_size);
  void SetDevice(const std::string& device) { options_.device = device; }

  void StartEpoch();

  // Whether Next would return at once.
  bool Wait(Clock::duration longest);
  std::optional<Batch> Next();

  // The last batch never reached the user, so the state does not count it until another does.
  void Withhold() { withheld_ = true; }

  int64_t size();
  std::vector<std::string> files();
  void SetEpoch(uint64_t epoch);
  std::string SaveState();
  void LoadState(const std::string& json);
  Stats stats() const;

  // Lets go of the daemon and all spare memory. The state and figures remain.
  void Close();

 private:
  const Batching& batching();
  std::shared_ptr<const EpochIndices> IndicesFor(uint64_t epoch);
  int64_t LengthOf(uint64_t epoch);
  Fingerprint FingerprintAt(Place place);
  Place current() const;
  Pass& RunningPass();
  void GoTo(Place place);

  LoaderOptions options_;
  std::unique_ptr<Source> source_;
  std::optional<std::pair<int64_t, int64_t>> detected_;  // rank and world size
  std::optional<Batching> batching_;
  std::shared_ptr<const EpochIndices> indices_;
  uint64_t indices_epoch_ = 0;
  Meter meter_;
  Place next_;  // where the next pass starts

  std::optional<Pass> pass_;
  bool counted_ = false;     // `next_` has moved on to the epoch after it
  bool stale_ = false;       // another start was chosen before it gave a batch
  bool superseded_ = false;  // a loaded state is the one to save
  bool withheld_ = false;
  bool in_loop_ = false;  // Next has given a batch, and not yet the end
  bool closed_ = false;
};

}  // namespace chunkfeed::client
