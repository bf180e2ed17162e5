#include "chunkfeed/dataset.h"

#include "client/cpp/field_reader.h"
#include "client/cpp/locations.h"
#include "client/cpp/raise.h"

namespace chunkfeed {

using client::ValueOrRaise;

DatasetInfo Info(const Location& dataset, const Server& server) {
  return ValueOrRaise(client::Describe(*ValueOrRaise(client::Connection::Open(server)),
                                       ValueOrRaise(client::Resolve(dataset, server)), ""));
}

FieldValues Read(const Location& dataset, const std::string& field, const Server& server) {
  const client::FieldReader reader =
      ValueOrRaise(client::FieldReader::Open(dataset, field, server));
  FieldValues values{reader.info(), std::vector<std::byte>(reader.bytes())};
  client::Raise(reader.Read([&](int64_t offset, ScatteredBytes bytes) {
    bytes.CopyTo(std::span(values.bytes).subspan(offset, bytes.size()));
    return absl::OkStatus();
  }));
  return values;
}

}  // namespace chunkfeed
