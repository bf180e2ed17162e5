#include "client/cpp/base/raise.h"
#include "client/cpp/stream/batch_contents.h"
#include "common/element_type.h"
#include "common/text.h"

namespace chunkfeed {
namespace {

template <typename T>
std::span<const T> HostValues(const Batch::Contents& contents, size_t from_end) {
  const std::vector<client::Layout::Array>& arrays = contents.layout->arrays;
  const std::byte* data = contents.buffer->host() + arrays[arrays.size() - from_end].offset;
  return {reinterpret_cast<const T*>(data), static_cast<size_t>(contents.rows)};
}

}  // namespace

void Array::CheckHostValues(char kind, size_t item_bytes) const {
  if (on_gpu) client::Raise(BadArgument("{} is in GPU memory; use its data pointer", Quoted(name)));
  const ElementType type = client::ValueOrRaise(ParseTypeName(dtype));
  if (static_cast<char>(type.kind) == kind && type.bytes == static_cast<int64_t>(item_bytes))
    return;
  client::Raise(BadArgument("{} holds {}, which is not the type asked for", Quoted(name), dtype));
}

Batch::Contents::Contents(std::shared_ptr<const client::Layout> batch_layout,
                          std::shared_ptr<client::BatchBuffer> batch_buffer, int64_t batch_rows)
    : layout(std::move(batch_layout)), buffer(std::move(batch_buffer)), rows(batch_rows) {
  for (const client::Layout::Array& array : layout->arrays) {
    shapes.push_back(rows);
    shapes.insert(shapes.end(), array.sample_shape.begin(), array.sample_shape.end());
  }
  const bool on_gpu = buffer->gpu().has_value();
  std::span<const int64_t> rest = shapes;
  arrays.reserve(layout->arrays.size());
  for (const client::Layout::Array& array : layout->arrays) {
    arrays.push_back({.name = array.name,
                      .dtype = array.dtype,
                      .shape = rest.first(array.sample_shape.size() + 1),
                      .data = on_gpu ? buffer->OnGpu(arrays.size()) : buffer->host() + array.offset,
                      .bytes = static_cast<size_t>(rows * array.sample_bytes),
                      .on_gpu = on_gpu,
                      .gpu = buffer->gpu().value_or(0)});
    rest = rest.subspan(array.sample_shape.size() + 1);
  }
}

int64_t Batch::size() const { return contents_->rows; }

const Array& Batch::operator[](std::string_view name) const {
  for (const Array& array : arrays()) {
    if (array.name == name) return array;
  }
  std::vector<std::string> names;
  for (const Array& array : arrays()) names.push_back(Quoted(array.name));
  throw std::invalid_argument(
      fmt::format("the batch has no array {}; it has {}", Quoted(name), Listed(names)));
}

std::span<const Array> Batch::arrays() const { return contents_->arrays; }
std::span<const int64_t> Batch::indices() const { return HostValues<int64_t>(*contents_, 2); }
std::span<const bool> Batch::valid() const { return HostValues<bool>(*contents_, 1); }

void Batch::UseOnStream(void* cuda_stream) const {
  const MutexLock lock(contents_->mutex);
  client::Raise(contents_->buffer->UseOn(cuda_stream));
}

void Batch::UseOnAnyStream(void* cuda_stream) const {
  const MutexLock lock(contents_->mutex);
  client::Raise(contents_->buffer->UseOnAnyStream(cuda_stream));
}

}  // namespace chunkfeed
