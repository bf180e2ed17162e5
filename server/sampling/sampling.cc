#include "server/sampling/sampling.h"

#include <algorithm>
#include <set>

#include "common/text.h"

namespace chunkfeed::server {
namespace {

absl::StatusOr<std::vector<Field>> NamedFields(const Dataset& dataset,
                                               const std::vector<std::string>& names) {
  std::vector<Field> fields;
  std::set<std::string> seen;
  for (const std::string& name : names) {
    if (!seen.insert(name).second) return BadArgument("fields names {} twice", Quoted(name));
    CF_ASSIGN_OR_RETURN(const Field* field, dataset.Find(name));
    fields.push_back(*field);
  }
  return fields;
}

absl::StatusOr<std::vector<Field>> DefaultFields(const Dataset& dataset,
                                                 std::vector<std::string>& warnings) {
  std::vector<Field> fields;
  for (const Field& field : dataset.fields) {
    // Beside other arrays, a scalar (a map projection, say) serves as a coordinate.
    const bool scalar = field.shape.empty() && dataset.fields.size() > 1;
    if (!field.coordinate && !scalar) fields.push_back(field);
  }
  for (const Dataset::Refusal& refusal : dataset.refusals) {
    // Training without a field because its metadata is damaged would be a silent fault.
    if (fields.empty() || !absl::IsUnimplemented(refusal.reason)) {
      return Within(dataset.Context(refusal.name), refusal.reason);
    }
    warnings.push_back(fmt::format("{} is left out: {}", dataset.Context(refusal.name),
                                   MessageOf(refusal.reason)));
  }
  if (dataset.fields.empty()) return NotFound("{}: the group has no arrays", dataset.name);
  if (fields.empty()) {
    return BadArgument("{}: it has no arrays but coordinates; name some in fields", dataset.name);
  }
  return fields;
}

// A scalar's one chunk has the same number and bytes as a one-element array's.
void GiveOneRow(Field& field) {
  field.shape = field.chunk_shape = {1};
  field.dimensions = {""};
}

absl::Status CheckSampleDimension(const Dataset& dataset, bool by_default) {
  std::set<int64_t> lengths;
  std::set<std::string> names;
  std::vector<std::string> listing;
  for (const Field& field : dataset.fields) {
    if (field.shape.empty()) {
      return BadArgument("{} has no dimension to take samples along", dataset.Context(field.name));
    }
    const std::string& name = field.dimensions[0];
    lengths.insert(field.shape[0]);
    if (by_default && !name.empty()) names.insert(name);
    listing.push_back(fmt::format("{} {}{}", Quoted(field.name), FormatShape(field.shape),
                                  name.empty() ? "" : " along " + Quoted(name)));
  }
  if (lengths.size() == 1 && names.size() <= 1) return absl::OkStatus();
  return BadArgument(
      "{}: the fields disagree about the first dimension; choose with fields from: {}",
      dataset.name, Listed(listing));
}

absl::Status ListOutputs(bool as_stored, Sampling& sampling) {
  for (const Field& field : sampling.dataset.fields) {
    const std::string context = sampling.dataset.Context(field.name);
    ElementType type = field.type;
    if (!as_stored && (field.name == "_indices" || field.name == "_valid")) {
      return BadArgument("{}: every batch has an array of that name; leave it out of fields",
                         context);
    }
    if (!as_stored && type.is_time()) {
      const bool calendar = type.time_unit == "Y" || type.time_unit == "M";
      if (type.time_unit.empty() || (calendar && type.kind == Kind::kTimedelta)) {
        return Unsupported("{}: {} has no fixed length in nanoseconds", context, type.Name());
      }
      type = {Kind::kInt, 8};
    }
    sampling.outputs.push_back(
        {field.name, type, Shape(field.shape.begin() + 1, field.shape.end())});
  }
  sampling.outputs.push_back({"_indices", {Kind::kInt, 8}});
  sampling.outputs.push_back({"_valid", {Kind::kBool, 1}});
  return absl::OkStatus();
}

void ChooseBlocks(int64_t buffer_bytes, Sampling& sampling) {
  OrderRule& rule = sampling.rule;
  int64_t sample_bytes = 0;
  std::pair<int64_t, int64_t> lead;  // its bytes in a sample, and its samples in a chunk
  for (const Field& field : sampling.dataset.fields) {
    if (!SamplesShareChunks(field)) continue;
    sample_bytes += field.row_bytes();
    lead = std::max(lead, {field.row_bytes(), field.chunk_rows()});
  }
  sampling.mixed_samples = rule.samples;
  if (sample_bytes * rule.samples <= buffer_bytes) return;
  rule.block_samples = lead.second;
  const int64_t block_bytes = rule.block_samples * sample_bytes;
  rule.buffer_blocks = std::max<int64_t>(1, buffer_bytes / block_bytes);
  const int64_t blocks = CeilDiv(rule.samples, rule.block_samples);
  sampling.mixed_samples = CeilDiv(blocks, CountGroups(rule, blocks)) * rule.block_samples;
}

std::map<std::string, std::string> Fingerprint(const Sampling& sampling,
                                               const SamplingOptions& options) {
  std::map<std::string, std::string> parts = {{"version", std::to_string(kOrderVersion)},
                                              {"shuffle", options.shuffle ? "true" : "false"}};
  if (options.shuffle) {
    parts["seed"] = std::to_string(options.seed);
    parts["shuffle_buffer"] = std::to_string(options.shuffle_buffer_bytes);
  }
  for (const Field& field : sampling.dataset.fields) {
    std::string& part = parts["field " + Printable(field.name)];
    part = fmt::format("{} {} in {}chunks of {}", field.type.Name(), FormatShape(field.shape),
                       field.plain() ? "plain " : "", FormatShape(field.chunk_shape));
    if (field.names_hash != 0) part += fmt::format(", file names {:016x}", field.names_hash);
  }
  return parts;
}

}  // namespace

bool SamplesShareChunks(const Field& field) {
  int64_t run_bytes = field.type.bytes;
  for (size_t axis = 1; axis < field.shape.size(); ++axis) {
    run_bytes *= std::min(field.chunk_shape[axis], field.shape[axis]);
  }
  return field.chunk_rows() > 1 && run_bytes > 0 && !(field.plain() && run_bytes >= kOwnReadBytes);
}

absl::StatusOr<Sampling> MakeSampling(const Dataset& dataset, const SamplingOptions& options) {
  if (options.shuffle_buffer_bytes < 0) {
    return BadArgument("shuffle_buffer must not be negative, got {}", options.shuffle_buffer_bytes);
  }
  Sampling sampling{.dataset = {dataset.name, dataset.format, dataset.opened_ns}};
  std::vector<Field>& fields = sampling.dataset.fields;
  CF_ASSIGN_OR_RETURN(fields, options.fields.empty() ? DefaultFields(dataset, sampling.warnings)
                                                     : NamedFields(dataset, options.fields));
  int64_t bytes = 0;
  for (Field& field : fields) {
    if (options.as_stored && field.shape.empty()) GiveOneRow(field);
    bytes += Product(field.shape) * field.type.bytes;
    if (bytes > kMaxBytes) return TooLarge("{}: the fields are too large together", dataset.name);
  }
  CF_RETURN_IF_ERROR(CheckSampleDimension(sampling.dataset, options.fields.empty()));
  CF_RETURN_IF_ERROR(ListOutputs(options.as_stored, sampling));
  sampling.rule = {.samples = fields[0].shape[0], .shuffle = options.shuffle, .seed = options.seed};
  if (options.shuffle) ChooseBlocks(options.shuffle_buffer_bytes, sampling);
  sampling.fingerprint = Fingerprint(sampling, options);
  return sampling;
}

}  // namespace chunkfeed::server
