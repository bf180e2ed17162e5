#include "server/format/joiner.h"

#include <algorithm>

#include "common/hash.h"
#include "common/text.h"

namespace chunkfeed::server {
namespace {

std::string Summary(const Field& field) {
  return fmt::format("{} {}", field.type.Name(), FormatShape(field.shape));
}

// A field that some parts lack can be left out quietly only if it would not have been delivered.
absl::Status Absent(const absl::StatusOr<Field>& field, const std::string& has,
                    const std::string& lacks) {
  if (!field.ok()) return field.status();
  const std::string message = fmt::format("{} has it, but {} does not", has, lacks);
  return field->coordinate ? Unsupported("{}", message) : Unusable("{}", message);
}

// Its values then cannot be unpacked alike, which matters only to one who asks for that.
void NoteOtherPacking(const Field& next, const std::string& name, Field& field) {
  if (field.packing == next.packing) return;
  if (!field.packing || (next.packing && next.packing->packed())) field.packing = next.packing;
  field.packing.value().problem = Unsupported(
      "its scale_factor, add_offset or markers of missing values are different in {}, and "
      "mask_and_scale needs them alike",
      name);
}

}  // namespace

Joiner::Joined Joiner::Begin(const Field& field, const Dataset& part) {
  if (field.shape.empty()) return {Unsupported("it is a scalar, which cannot be joined")};
  const Field& lead =
      *std::ranges::max_element(part.fields, {}, [](const Field& f) { return f.shape.size(); });
  const std::string& own = field.dimensions[0];
  const std::string& along = lead.dimensions[0];
  if (!own.empty() && !along.empty() && own != along) {
    if (std::ranges::count(field.dimensions, along) > 0)
      return {Unsupported("its first dimension is not {}, along which the stores are joined",
                          Quoted(along))};
    if (std::ranges::count(lead.dimensions, own) > 0) return {field};
  }
  Joined joined = {field, std::make_shared<JoinedStore>()};
  joined.field->shape[0] = 0;
  return joined;
}

absl::Status Joiner::Continue(const std::shared_ptr<const std::string>& name, const Field& next,
                              Joined& joined) const {
  Field& field = *joined.field;
  const size_t skipped = joined.store == nullptr ? 0 : 1;
  if (next.type != field.type || next.shape.size() != field.shape.size() ||
      !std::ranges::equal(ShapeView(next.shape).subspan(skipped),
                          ShapeView(field.shape).subspan(skipped))) {
    Field first = field;
    if (skipped > 0) first.shape[0] = joined.first_rows;
    return Unusable("it is {} in {}, but {} in {}", Summary(first), first_name_, Summary(next),
                    *name);
  }
  for (size_t axis = 0; axis < field.shape.size(); ++axis) {
    const std::string& a = field.dimensions[axis];
    const std::string& b = next.dimensions[axis];
    if (a != b && !a.empty() && !b.empty())
      return Unusable("its axis {} is {} in {}, but {} in {}", axis, Quoted(a), first_name_,
                      Quoted(b), *name);
  }
  if (joined.store == nullptr) return absl::OkStatus();
  if (next.time_units != field.time_units) {
    return Unsupported("it counts {} in {}, but {} in {}", Quoted(field.time_units), first_name_,
                       Quoted(next.time_units), *name);
  }
  if (parts_ == 0) joined.first_rows = next.shape[0];
  field.shape[0] += next.shape[0];
  if (!CheckedBytes(field.shape, 16)) return TooLarge("it is too large");
  NoteOtherPacking(next, *name, field);
  if (field.codecs.empty() || next.chunk_bytes() > field.chunk_bytes()) {
    field.chunk_shape = next.chunk_shape;
    if (!next.codecs.empty())
      std::tie(field.codecs, field.codec_names) = std::tie(next.codecs, next.codec_names);
  }
  if (field.fill.empty()) field.fill = next.fill;
  field.c_order = field.c_order && next.c_order;
  field.shared_index_bytes = std::max(field.shared_index_bytes, next.shared_index_bytes);
  field.identity = Extend(Extend(ExtendWithText(field.identity, *name), next.identity),
                          Extend(next.chunks(), next.shape[0]));
  std::ranges::move(next.Stretches(), std::back_inserter(joined.stretches));
  joined.store->Append(name, next);
  return absl::OkStatus();
}

void Joiner::Add(const std::string& path, const Dataset& part) {
  const auto name = std::make_shared<const std::string>(Printable(path));
  if (parts_ == 0) first_name_ = *name;
  const auto note = [&](const std::string& key, const absl::StatusOr<const Field*>& next) {
    const auto [found, is_new] = fields_.try_emplace(key);
    Joined& joined = found->second;
    if (is_new) {
      order_.push_back(key);
      joined = next.ok() ? Begin(**next, part) : Joined{next.status()};
      if (parts_ > 0) joined.field = Absent(joined.field, *name, first_name_);
    }
    joined.parts = parts_ + 1;
    if (!joined.field.ok()) return;
    // Left out with only a warning, it would hide that most parts have it.
    const absl::Status status =
        next.ok() ? Continue(name, **next, joined) : Unusable("{}", MessageOf(next.status()));
    if (!status.ok()) joined.field = status;
  };
  for (const Field& field : part.fields) note(field.name, &field);
  for (const Dataset::Refusal& refusal : part.refusals)
    note(refusal.name, Within(*name, refusal.reason));
  ++parts_;
  for (auto& [key, joined] : fields_) {
    if (joined.parts < parts_) joined.field = Absent(joined.field, first_name_, *name);
  }
}

void Joiner::Finish(uint64_t names_hash, Dataset& dataset) {
  for (const std::string& key : order_) {
    Joined& joined = fields_[key];
    if (joined.field.ok() && joined.store != nullptr) {
      Field& field = *joined.field;
      field.SetRows(std::move(joined.stretches));
      field.store = joined.store;
      field.subfolder.clear();
      field.names_hash = names_hash;
    }
    dataset.Add(key, std::move(joined.field));
  }
}

}  // namespace chunkfeed::server
