// chunkfeed::Loader loader("era5.zarr", {.batch_size = 32, .shuffle = true});
// for (int epoch = 0; epoch < 10; ++epoch) {
//   for (const chunkfeed::Batch& batch : loader) Step(batch["u"].values<float>());
// }

#pragma once

#include <cstdint>
#include <functional>
#include <iterator>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "chunkfeed/batch.h"
#include "chunkfeed/dataset.h"
#include "chunkfeed/shaping.h"

namespace chunkfeed {

namespace client {
class LoaderImpl;
}

enum class LastBatch : uint8_t {
  kKeep,  // divide what is left evenly; a rank left with nothing gets one repeat
  kPad,   // the same, then fill each rank up to batch_size with repeats
  kDrop,  // leave an incomplete step out
  kWrap,  // fill the step with repeats and then divide it, so that over all ranks they come last
};

// What an absent Zarr chunk means.
enum class MissingChunks : uint8_t { kFill, kError };

// What to do where the files of a folder differ in shape.
enum class Ragged : uint8_t {
  kError,
  kPad,     // with zeros, to each batch's largest; "_shape/NAME" has the true shapes
  kWindow,  // each is cut into windows by itself, and samples have no file axis
};

// Where a batch's "label" comes from.
enum class Labels : uint8_t { kNone, kFolder };

// Where chunks are decoded.
enum class Decode : uint8_t {
  kDaemon,
  // On this host, for the fields whose samples are whole chunks that need no conversion: on the GPU
  // if `device` is one and nvCOMP has the codec, else on its processors.
  kClient,
};

// Sample numbers, which may repeat, or a mask with an entry for each sample, or windows' origins.
using Indices = std::variant<std::vector<int64_t>, std::vector<bool>, Origins>;

// Set these by name: later versions add members between them.
struct LoaderOptions {
  Server server = {};
  int64_t batch_size = 0;  // required: samples a step, on this rank
  // Besides the stacks and outputs. If there are none, every servable array that is not a
  // coordinate.
  std::vector<std::string> fields = {};

  // "cpu", "cuda" (the current device at the first pass, else 0) or "cuda:N".
  std::string device = "cpu";
  // The cudaStream_t that batches are ready on; by default the legacy default stream.
  // It must outlive them, as for Batch::UseOnStream. Queue all work on a batch before letting go of
  // it.
  void* cuda_stream = nullptr;
  Decode decode = Decode::kDaemon;

  bool shuffle = false;
  uint64_t seed = 0;
  // How much decoded data to mix at one time. Part of the order.
  std::string shuffle_buffer = "1GiB";
  ShuffleBlock shuffle_block = {};  // part of the order too

  // By default from RANK and WORLD_SIZE when first needed, else 0 and 1.
  std::optional<int64_t> rank = {};
  std::optional<int64_t> world_size = {};
  LastBatch last_batch = LastBatch::kKeep;

  // An epoch's samples, if not all; unshuffled, in this order. Set one at most. The
  // function must give the same answer for the same epoch, on every rank.
  std::optional<Indices> indices = {};
  std::function<Indices(uint64_t epoch)> indices_for_epoch = {};
  // An epoch is the next so many of an endless sequence, in which no sample repeats before all have
  // come.
  std::optional<int64_t> epoch_size = {};
  std::vector<double> weights = {};  // for each entry of a list, its share of `epoch_size`
  std::vector<Dimension> flip = {};  // a sample is reversed along each with probability one half

  // What a sample is, as in {.select = {{"level", 3}}, .window = {{"time", 2}}}.
  std::map<Dimension, Selection> select = {};
  // By the coordinates' values, as in {{"time", LabelSlice{"1979", "2015"}}}.
  std::map<Dimension, LabelSelection> sel = {};
  std::map<Dimension, double> periodic = {};
  std::map<Dimension, Window> window = {};
  std::map<Dimension, int64_t> stride = {};
  std::optional<int64_t> stride_of_all = {};  // for the windowed dimensions that `stride` omits
  Edges edges = Edges::kDrop;
  std::map<Dimension, Boundaries> boundaries = {};
  // By field, how many positions it has for each one of the others.
  std::map<std::string, std::map<Dimension, int64_t>> scale = {};
  // By field, the least share of a sample's values that must be finite and unmasked.
  std::map<std::string, double> min_valid = {};
  // Adds "_origin/DIM", and where they apply "_file", "_source" and "_flipped/DIM".
  bool origins = false;
  Labels labels = Labels::kNone;

  // What the daemon makes of it, in this order. The keys name arrays of a batch.
  std::optional<bool> mask_and_scale = {};
  std::map<std::string, FieldStatistics> statistics = {};  // by field, to normalise it with
  std::map<std::string, std::vector<std::string>> stack = {};
  std::map<std::string, OutputSpec> outputs = {};
  std::map<std::string, Normalization> normalize = {};
  std::map<std::string, double> fill_nan = {};
  std::optional<double> fill_nan_of_all = {};  // for the arrays that `fill_nan` does not name
  std::map<std::string, std::string> dtype = {};
  std::string dtype_of_kind = {};  // for all floats, or all integers, that `dtype` does not name
  std::map<std::string, std::vector<int64_t>> transpose = {};

  Ragged ragged = Ragged::kError;
  MissingChunks missing_chunks = MissingChunks::kFill;
  // What stands for a Parquet field's nulls, or a stack's. Times count nanoseconds.
  NullFills fill_nulls = {};

  // Batches held ready. By default 32 MiB of them, 128 MiB from a bucket, or 4 MiB for each of the
  // daemon's threads, and at least 2 unless one is over 512 MiB.
  std::optional<int64_t> prefetch = {};

  // About the dataset, the loader's use, and daemons that are lost or back. By default they go to
  // standard error.
  std::function<void(const std::string&)> on_warning = {};
};

// Totals since the loader was made.
struct Stats {
  int64_t batches = 0;
  int64_t samples = 0;
  int64_t bytes = 0;        // of the fields
  double seconds = 0;       // from each epoch's start to its latest batch
  double wait_seconds = 0;  // the part of that spent waiting for batches
  double samples_per_second = 0;
  double bytes_per_second = 0;
  // Chunks decoded over distinct chunks needed: below 1 where the cache had some, and 1
  // where none was needed.
  double decode_amplification = 1;
  int64_t chunks_decoded = 0;
  int64_t bytes_read = 0;  // by the daemon, from files
  // "disk", "decode", "network", "gpu_copy" or "consumer". For a URL, "latency", "bandwidth" or
  // "throttling" takes the place of "disk".
  std::string bottleneck;
  std::string reader;                // the daemon's: "io_uring" or "pread"
  std::string transport = "frames";  // or "shared_memory"
  // To buckets and web servers. Retries also count resumed and hedged requests.
  int64_t requests = 0;
  int64_t retries = 0;
  int64_t disk_cache_hits = 0;
  int64_t bytes_received = 0;  // from daemons, as they sent them
  // By the name of an array of data, where most of it is decoded: "daemon", "cpu" or "gpu".
  std::map<std::string, std::string> decoded_on;
};

// Streams a dataset's batches, an epoch at a time. docs/order.md defines their order.
//
// One thread at a time may use it, and not in a child forked while it existed.
class CHUNKFEED_API Loader {
 public:
  class Iterator {
   public:
    using value_type = Batch;
    using difference_type = std::ptrdiff_t;

    explicit Iterator(Loader& loader) : loader_(&loader), batch_(loader.Next()) {}

    const Batch& operator*() const { return batch_.value(); }
    const Batch* operator->() const { return &**this; }
    Iterator& operator++() {
      batch_.reset();  // first, so that its memory can take a later batch
      batch_ = loader_->Next();
      return *this;
    }
    void operator++(int) { ++*this; }
    bool operator==(std::default_sentinel_t /*end*/) const { return !batch_.has_value(); }

   private:
    Loader* loader_;
    std::optional<Batch> batch_;
  };

  // Opens the dataset and checks the options, but reads no data except under `min_valid`.
  Loader(const Location& dataset, LoaderOptions options);
  Loader(Loader&&) noexcept;
  Loader& operator=(Loader&&) noexcept;
  ~Loader();

  Iterator begin() {
    StartEpoch();
    return Iterator(*this);
  }
  static std::default_sentinel_t end() { return {}; }

  // Ends the current pass and starts the next epoch. A pass from which no batch was taken
  // does not count.
  void StartEpoch();

  // Waits for the next batch, starting a pass if there has been none. Gives nothing at
  // the epoch's end. It rides out lost daemons. After an Error, every call throws it again
  // until StartEpoch.
  std::optional<Batch> Next();

  // The steps in a whole epoch, which are the same on every rank.
  int64_t size();

  // The dataset's files or stores in the order used, and for a dict each key's in turn.
  std::vector<std::string> files();

  // By field, the text that each number stands for, where Location::categories gave or found a
  // list.
  std::map<std::string, std::vector<std::string>> categories() const;

  // Under Labels::kFolder, the folder that each number stands for.
  std::vector<std::string> classes() const;

  // For each output with a channel axis, the channels' names, such as "z/500".
  std::map<std::string, std::vector<std::string>> channels() const;

  // Chooses the epoch of the next pass, or of this one if it has given no batch yet.
  void SetEpoch(uint64_t epoch);

  // JSON that counts only the batches handed over, and is the same on every rank.
  std::string SaveState();

  // The next pass delivers the rest of that epoch, under any batch_size and world_size.
  // A state from another order is a std::invalid_argument that names what differs, or only a
  // warning if it is at the start of an epoch. On an Icechunk branch, the loader goes back to the
  // state's snapshot.
  void LoadState(const std::string& state);

  Stats stats() const;

 private:
  client::LoaderImpl& impl() const;

  std::unique_ptr<client::LoaderImpl> impl_;
};

}  // namespace chunkfeed
