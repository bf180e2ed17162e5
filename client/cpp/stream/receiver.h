#pragma once

#include <deque>
#include <map>
#include <memory>
#include <thread>

#include "chunkfeed/batch.h"
#include "client/cpp/stream/attached_calls.h"
#include "client/cpp/stream/batch_assembler.h"

namespace chunkfeed::client {

// What one stream cost the daemons and the receiver.
struct PassCounters {
  v1::StreamResponse::Counters daemon;  // counts are added up, and times are averaged
  double gpu_wait_seconds = 0;
  std::string reader;
  int64_t shared_bytes = 0;
  int64_t payload_bytes = 0;  // in frames
  // Of decoding on this host. The time is that of one of its threads, on average.
  int64_t chunks_decoded = 0;
  double decode_seconds = 0;
  std::vector<std::array<int64_t, 3>> decoded_bytes;  // as in DecodeCounters
};

// Which version of the data a pass began on. The streams that carry it on must keep to that.
struct DataVersion {
  std::map<Address, int64_t> opened_ns;  // each by its own clock
  std::optional<uint64_t> content_hash;
};

// Receives one stream, which is a call to each of its daemons, each on a thread of its own. It
// keeps their credit `prefetch` batches ahead of the consumer.
//
// One consumer may call it. Destroying it cancels the calls.
class Receiver {
 public:
  struct DaemonCall {
    Address address;
    std::shared_ptr<const Connection> connection;  // only to keep it for the call
    std::unique_ptr<Call> call;
  };

  struct Plan {
    std::string dataset;
    BatchAssembler::Plan assembler;
    int64_t prefetch;
    bool early = false;  // its epoch has yet to begin
    bool is_lone = true;
    uint64_t assignment_version = 0;
    bool hashes_content = false;
    std::optional<uint64_t> content_hash;        // that they must give, if it is known
    std::shared_ptr<ConnectionSet> connections;  // for more calls to the one daemon, or null
    // Both or neither: the batches' GPU memory then comes from the allocator.
    std::shared_ptr<const Gpu> gpu;
    GpuAllocator allocator;
  };

  struct Failure {
    Address address;
    absl::Status status;
    bool other_content = false;
  };

  Receiver(std::vector<DaemonCall> calls, Plan plan);
  ~Receiver();

  // An early one has no credit but what it is allowed, and gives no batch until it has been
  // begun and the daemons have confirmed it.
  absl::Status Allow(int64_t batches);
  absl::Status Begin();
  bool confirmed() const { return !plan_.early || unsettled_ == 0; }

  bool has_all() const { return received_ == steps().count(); }
  int64_t prefetch() const { return plan_.prefetch; }
  bool is_lone() const { return plan_.is_lone; }
  uint64_t assignment_version() const { return plan_.assignment_version; }
  int64_t daemons() const { return std::ssize(substreams_); }

  enum class State : uint8_t { kWaiting, kReady, kFailed };

  // Whole batches come before a failure. It throws what the allocator throws, and may be called
  // again after that.
  State Wait(Clock::time_point deadline);

  // Once it is ready. Any stream is made to wait for the batch.
  absl::StatusOr<Batch> Take(std::optional<void*> cuda_stream);

  // The one that holds the batches up comes first.
  std::vector<Failure> failures() const;

  // Those that have owed rows and been silent for so long, while another has sent all it may.
  std::vector<Failure> Laggards(double seconds) const;

  // Since any daemon last sent something. Infinite if none has.
  double SilentSeconds() const;

  PassCounters counters() const;

  // Empty until all the daemons have agreed.
  DataVersion data_version() const;

 private:
  // All but `daemon_call` is guarded by the mutex.
  struct Substream {
    DaemonCall daemon_call;
    int64_t batches_done = 0;  // it has no more to send of so many
    std::optional<Clock::time_point> heard_at;
    v1::StreamResponse::Counters counters;
    absl::Status failure;
    bool other_content = false;
    bool ended = false;
    std::thread thread;
  };

  const Steps& steps() const { return plan_.assembler.steps; }
  absl::Status Grant(int64_t credit);
  absl::Status AttachMemory();
  State Finish(BatchDecoder& decoder);
  void PublishWhole();
  void NoteDecoded();
  absl::Status FromDaemon(const Substream& substream, const absl::Status& status) const;
  absl::Status Receive(Substream& substream);
  absl::StatusOr<int64_t> TakeFrame(Substream& substream, Call::Message& message);
  absl::Status Agree(Substream& substream, const v1::StreamResponse::Header& header);
  absl::Status Settle(Substream& substream, int64_t opened_ns, uint64_t content_hash)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::StatusOr<int64_t> Publish(Substream& substream, const v1::StreamResponse& head);
  void End(Substream& substream, absl::Status status);
  bool HasFailed() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const Plan plan_;
  const Clock::time_point started_at_ = Clock::now();
  BatchAssembler assembler_;
  std::vector<Substream> substreams_;
  std::atomic<size_t> unsettled_;  // substreams whose data is not known yet to be the right one
  std::atomic<int64_t> credit_ = 0;
  std::atomic<int64_t> received_ = 0;
  std::atomic<int64_t> payload_bytes_ = 0;

  // The consumer's.
  int64_t taken_ = 0;
  int64_t with_memory_ = 0;  // the batches that the allocator has provided for
  double decode_wait_seconds_ = 0;
  absl::Status memory_failure_;
  std::optional<Failure> decode_failure_;  // of the next batch

  mutable Mutex mutex_;
  std::condition_variable changed_;
  std::deque<BatchAssembler::Written> ready_ ABSL_GUARDED_BY(mutex_);
  std::optional<v1::StreamResponse::Header> first_header_ ABSL_GUARDED_BY(mutex_);
  DataVersion data_version_ ABSL_GUARDED_BY(mutex_);

  std::optional<AttachedCalls> attached_;
};

}  // namespace chunkfeed::client
