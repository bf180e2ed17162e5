#pragma once

#include <string>
#include <vector>

namespace chunkfeed::cli {

using Row = std::vector<std::string>;

// The first row is the longest. A row's last cell does not widen its column.
void PrintTable(const std::vector<Row>& rows);

}  // namespace chunkfeed::cli
