#include "server/pipeline/assembly.h"

#include <algorithm>

#include "server/pipeline/fetch.h"
#include "server/pipeline/gather.h"
#include "server/pipeline/spread.h"

namespace chunkfeed::server {
namespace {

// Gathers from the chunks at hand, and lists the others by file.
void GatherOrList(Assembly& assembly, const Part& part, std::vector<FileVisits>& files) {
  StreamContext& context = assembly.context();
  const ChunkStore& store = *context.field(part.field).store;
  std::vector<std::pair<int64_t, const Visit*>> misses;
  for (const Visit& visit : part.visits) {
    if (const ChunkRef chunk = context.engine.cache.Find(
            context.claimant, {part.field, visit.chunk}, visit.last_use)) {
      assembly.FinishFrom(part, visit, chunk);
    } else {
      misses.emplace_back(store.FileOf(visit.chunk), &visit);
    }
  }
  std::ranges::sort(misses);
  for (const auto& [file, visit] : misses) {
    if (files.empty() || files.back().part != &part || files.back().file != file) {
      files.push_back({&part, file});
    }
    files.back().visits.push_back(visit);
  }
}

}  // namespace

void Assembly::Start(std::shared_ptr<StreamContext> context, std::vector<Part> parts, Done done) {
  const auto assembly = std::make_shared<Assembly>(context, std::move(parts), std::move(done));
  const Clock::time_point start = Clock::now();
  std::vector<FileVisits> files;
  for (const Part& part : assembly->parts_) GatherOrList(*assembly, part, files);
  context->decode_seconds += SecondsSince(start);

  const auto weigh = [&](const FileVisits& file) {
    const Field& field = context->field(file.part->field);
    return field.plain() ? std::min(field.chunk_bytes(), file.part->strides[0])
                         : field.chunk_bytes();
  };
  Spread(context->engine.workers, std::move(files), weigh,
         [assembly](std::vector<FileVisits> some) {
           for (FileVisits& file : some) Fetch(assembly, std::move(file));
         });
}

Assembly::Assembly(std::shared_ptr<StreamContext> context, std::vector<Part> parts, Done done)
    : context_(std::move(context)), parts_(std::move(parts)), done_(std::move(done)) {
  for (const Part& part : parts_) unfinished_ += std::ssize(part.visits);
}

Assembly::~Assembly() {
  // A visit that was dropped would leave another sample's bytes in the buffer.
  if (unfinished_ != 0) status_.Update(OurBug("{} chunks were not visited", unfinished_.load()));
  status_.ok() ? done_(std::move(loans_)) : done_(status_);
}

void Assembly::FinishFrom(const Part& part, const Visit& visit, const ChunkRef& chunk) {
  const Bytes bytes = chunk->buffer.bytes();
  if (const std::byte* destination =
          part.may_borrow ? WholeChunkDestination(part, visit, chunk->strides, std::ssize(bytes))
                          : nullptr) {
    const MutexLock lock(mutex_);
    loans_.push_back({destination, chunk});
  } else {
    Gather(part, visit, bytes.data(), chunk->strides);
  }
  Finish();
}

void Assembly::Fail(const Part& part, const Visit& visit, const absl::Status& status) {
  const Field& field = context_->field(part.field);
  const MutexLock lock(mutex_);
  if (!status_.ok()) return;
  status_ = Within(fmt::format("{}, {}", context_->sampling.dataset.Context(field.name),
                               field.store->NameOf(visit.chunk)),
                   status);
}

}  // namespace chunkfeed::server
