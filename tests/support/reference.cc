#include "tests/support/reference.h"

#include <fstream>
#include <sstream>

#include "tests/support/files.h"

namespace chunkfeed::test {

std::string TrueField::Samples(const std::vector<int64_t>& samples) const {
  const size_t size = bytes.size() / shape[0];
  std::string result;
  for (const int64_t sample : samples) result.append(bytes, sample * size, size);
  return result;
}

std::vector<std::string> DatasetsUnder(const std::string& prefix) {
  std::vector<std::string> names;
  std::ifstream cases(DataPath("cases.txt"));
  for (std::string line; std::getline(cases, line);) {
    const std::string name = line.substr(0, line.find(' '));
    if (name.starts_with(prefix) && (names.empty() || names.back() != name)) names.push_back(name);
  }
  CF_CHECK(!names.empty());
  return names;
}

TrueDataset Truth(const std::string& dataset) {
  TrueDataset fields;
  std::ifstream cases(DataPath("cases.txt"));
  for (std::string line; std::getline(cases, line);) {
    std::istringstream words(line);
    std::string name;
    std::string field;
    std::string file;
    if (!(words >> name >> field >> file) || name != dataset) continue;
    TrueField& truth = fields[field];
    truth.bytes = ReadFile(DataPath(file));
    words >> truth.dtype;
    for (int64_t extent = 0; words >> extent;) truth.shape.push_back(extent);
  }
  CF_CHECK(!fields.empty());
  return fields;
}

std::vector<std::vector<int64_t>> DealNaively(const Batching& batching, int64_t length,
                                              int64_t start) {
  std::vector<std::vector<int64_t>> batches;
  const int64_t step_size = batching.batch_size * batching.world_size;
  for (int64_t position = start; position < length;) {
    const int64_t count = std::min(step_size, length - position);
    if (count < step_size && batching.last_step == LastStep::kDrop) break;
    std::vector<int64_t> shares(batching.world_size);
    for (int64_t i = 0; i < count; ++i) ++shares[i % batching.world_size];
    std::vector<int64_t>& batch = batches.emplace_back();
    for (int64_t rank = 0; rank < batching.world_size; ++rank) {
      for (int64_t i = 0; i < shares[rank]; ++i, ++position) {
        if (rank == batching.rank) batch.push_back(position);
      }
    }
    const int64_t least = batching.last_step == LastStep::kPad ? batching.batch_size : 1;
    while (std::ssize(batch) < least) batch.push_back(-1);
  }
  return batches;
}

}  // namespace chunkfeed::test
