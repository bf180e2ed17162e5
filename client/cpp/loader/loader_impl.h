#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "client/cpp/loader/epoch_reader.h"

namespace chunkfeed::client {

// What stands behind a Loader, in C++ or Python: its passes, which one comes next, and the state.
// Members that Loader has too do what it says, and all throw as it does.
class LoaderImpl {
 public:
  // Later passes have higher ones, and none has 0.
  using PassId = int64_t;

  // What a pass has yet to give: this rank's steps, and all the ranks' samples.
  struct Remaining {
    int64_t steps;
    int64_t samples;
  };

  LoaderImpl(const Location& dataset, LoaderOptions options, Purpose purpose = Purpose::kTraining,
             std::optional<GpuBinding> binding = std::nullopt);

  const v1::Schema& schema() const { return session_->schema(); }

  // The warnings about the dataset and the loader's use since the last call of either. TellWarnings
  // passes them to `on_warning`, for a host language with no way of its own.
  std::vector<std::string> TakeWarnings() { return std::exchange(warnings_, {}); }
  void TellWarnings();

  // For a host language that knows the job better than the environment does. What the options
  // give stands. The rank counts from the next pass, and the result is true if another was in
  // use. The device counts only before the first pass.
  bool SetRank(int64_t rank, int64_t world_size);
  void SetDevice(const std::string& device) { options_.device = device; }
  // From the next pass on, an incomplete step that would be kept or padded is wrapped instead, if
  // there are several ranks.
  void WrapLastStep();
  // `indices_for_epoch` is asked again, even for the epoch that it last answered.
  void ForgetIndices() { indices_epoch_.reset(); }

  // Starts the next epoch. Earlier passes go on until they are ended.
  PassId StartPass();
  void EndPass(PassId id);

  // Whether Next would return at once.
  bool Wait(PassId id, Clock::duration longest);
  std::optional<Batch> Next(PassId id);
  // For a pass that has given no batch: begins it so many steps further on.
  void Skip(PassId id, int64_t steps);
  Remaining RemainingOf(PassId id);

  // The last batch never reached the user, so the state does not count it until another does.
  void Withhold();

  // For a caller that has one pass at a time.
  void StartEpoch();
  std::optional<Batch> NextOfLatest();

  int64_t size();
  // This rank's samples in a whole epoch, with any repeats.
  int64_t rows();
  std::vector<std::string> files();
  std::vector<std::string> classes() const;
  v1::Schema SchemaWithGrids() const;
  void SetEpoch(uint64_t epoch);
  std::string SaveState();
  void LoadState(const std::string& json);
  // Before the first pass: reads those Icechunk snapshots, which are as in a state.
  void UseSnapshots(const std::string& ids);
  Stats stats() const;

  // Lets go of the daemon and all spare memory. The state and figures remain.
  void Close();

 private:
  struct Iteration {
    EpochPosition start;
    std::optional<EpochReader> reader;  // empty from when `start` changes until it is next used
    bool counted = false;               // it has been asked for a batch, so its start is final
    bool superseded = false;            // a state has been loaded since, and is the one to save
    EpochPosition then;                 // the state once it has finished
    int64_t used_at = 0;                // by `uses_`
  };

  // The last batch handed over.
  struct Handover {
    PassId id;
    uint64_t epoch;
    EpochPosition before;
    EpochPosition after;
    bool ends_pass;
  };

  // The place of a loaded state, until a pass from there has finished.
  struct Resumption {
    EpochPosition place;
    std::optional<int64_t> samples_left;  // once such a pass has given a batch
  };

  const Batching& batching();
  std::shared_ptr<const EpochIndices> IndicesFor(uint64_t epoch);
  void SetIndices(Indices indices);
  int64_t LengthOf(uint64_t epoch);
  Steps WholeEpoch();
  Fingerprint FingerprintAt(EpochPosition place);
  EpochPosition current() const { return handover_ ? handover_->after : next_; }
  Iteration& Use(PassId id);
  void NoteProgress(PassId id, Iteration& iteration, int64_t batches);
  void GoTo(EpochPosition place);
  std::unique_ptr<Session> OpenSession(const Session::Snapshots& snapshots) const;
  std::unique_ptr<Session> SessionAt(const std::string& ids) const;
  void Resume(const State& state);

  const Location dataset_;
  LoaderOptions options_;
  const Purpose purpose_;
  const std::optional<GpuBinding> binding_;
  std::unique_ptr<Session> session_;
  // On other snapshots, for passes that were under way when a state was loaded.
  std::vector<std::unique_ptr<Session>> earlier_sessions_;
  std::vector<std::string> warnings_;
  std::optional<std::pair<int64_t, int64_t>> detected_;  // rank and world size
  bool wraps_last_step_ = false;
  std::optional<Batching> batching_;
  std::shared_ptr<const EpochIndices> indices_;
  std::optional<uint64_t> indices_epoch_;
  StatsCollector stats_;

  EpochPosition next_;  // where the next pass starts
  std::map<PassId, Iteration> iterations_;
  PassId latest_ = 0;
  int64_t uses_ = 0;
  std::optional<Handover> handover_;
  std::optional<Resumption> resumption_;
  bool in_loop_ = false;  // Next has given a batch, and not yet the end
  bool closed_ = false;
};

}  // namespace chunkfeed::client
