#include "server/format/joiner.h"

#include <algorithm>

#include "common/hash.h"
#include "common/size.h"
#include "common/text.h"
#include "server/format/read_vector.h"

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

// The first dimension of the array of highest rank, preferring one that no array has later.
std::string JoinedDimension(const Dataset& part) {
  std::tuple<bool, size_t> best;
  std::string name;
  for (const Field& field : part.fields) {
    if (field.shape.empty()) continue;
    const auto has_later = [&](const Field& other) {
      return !field.dimensions[0].empty() && !other.shape.empty() &&
             std::count(other.dimensions.begin() + 1, other.dimensions.end(), field.dimensions[0]) >
                 0;
    };
    const std::tuple rank(std::ranges::none_of(part.fields, has_later), field.shape.size());
    if (rank > best) std::tie(best, name) = std::tie(rank, field.dimensions[0]);
  }
  return name;
}

// Of a small vector's bytes, such as a coordinate's. Else 0.
absl::StatusOr<uint64_t> ValuesHash(const Field& field) {
  if (field.shape.size() != 1 ||
      std::max(field.shape[0] * field.type.bytes, field.chunk_bytes()) > kMiB ||
      field.chunks() > 64)
    return 0;
  const absl::StatusOr<std::string> values = ReadVector(field);
  if (absl::IsResourceExhausted(values.status())) return 0;
  CF_RETURN_IF_ERROR(values.status());
  return ExtendWithText(1, *values);
}

}  // namespace

Joiner::Joined Joiner::Begin(const Field& field) const {
  if (field.shape.empty()) return {Unsupported("it is a scalar, which cannot be joined")};
  if (!field.dimensions[0].empty() && !along_.empty() && field.dimensions[0] != along_) {
    if (std::ranges::count(field.dimensions, along_) == 0)
      return {.field = field, .values_hash = ValuesHash(field)};
    return {Unsupported("its first dimension is not {}, along which the stores are joined",
                        Quoted(along_))};
  }
  Joined joined = {field, std::make_shared<JoinedStore>()};
  joined.field->shape[0] = 0;
  return joined;
}

absl::Status Joiner::CompareValues(const std::string& name, const Field& next,
                                   const Joined& joined) const {
  if (parts_ == 0 || joined.values_hash.value_or(1) == 0) return absl::OkStatus();
  const std::string unreadable =
      fmt::format("{} cannot be compared between the stores", Quoted(next.name));
  CF_ASSIGN_OR_RETURN(const uint64_t first,
                      Within(unreadable + ": " + first_name_, joined.values_hash));
  CF_ASSIGN_OR_RETURN(const uint64_t hash, Within(unreadable + ": " + name, ValuesHash(next)));
  if (hash == 0 || hash == first) return absl::OkStatus();
  return Unusable("the values of {} differ between {} and {}", Quoted(next.name), first_name_,
                  name);
}

absl::Status Joiner::Continue(const std::shared_ptr<const std::string>& name, const Field& next,
                              Joined& joined) {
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
  if (joined.store == nullptr) {
    const absl::Status differs = CompareValues(*name, next, joined);
    if (differs.ok()) return differs;
    if (field.coordinate) unlike_dimensions_.emplace(field.dimensions[0], differs);
    return differs;
  }
  field.lengths_hash = Extend(field.lengths_hash, next.shape[0]);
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
  field.has_bare_part = field.has_bare_part || next.mappable();
  field.shared_index_bytes = std::max(field.shared_index_bytes, next.shared_index_bytes);
  field.identity = Extend(Extend(ExtendWithText(field.identity, *name), next.identity),
                          Extend(next.chunks(), next.shape[0]));
  std::ranges::move(next.Stretches(), std::back_inserter(joined.stretches));
  joined.store->Append(name, next);
  return absl::OkStatus();
}

void Joiner::Add(const std::string& path, const Dataset& part) {
  const auto name = std::make_shared<const std::string>(Printable(path));
  if (parts_ == 0) std::tie(first_name_, along_) = std::pair(*name, JoinedDimension(part));
  const auto note = [&](const std::string& key, const absl::StatusOr<const Field*>& next) {
    const auto [found, is_new] = fields_.try_emplace(key);
    Joined& joined = found->second;
    if (is_new) {
      order_.push_back(key);
      joined = next.ok() ? Begin(**next) : Joined{next.status()};
      if (parts_ > 0) joined.field = Absent(joined.field, *name, first_name_);
    }
    joined.parts = parts_ + 1;
    // Left out with only a warning, it would hide that other parts have it.
    if (is_new) joined.refused_first = !next.ok();
    if (joined.refused_first && next.ok())
      joined.field = Unusable("{}", MessageOf(joined.field.status()));
    if (!joined.field.ok()) return;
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
    for (const auto& [dimension, problem] : unlike_dimensions_) {
      if (joined.field.ok() && std::ranges::count(joined.field->dimensions, dimension) > 0)
        joined.field = problem;
    }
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
