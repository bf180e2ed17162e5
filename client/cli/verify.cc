#include <nlohmann/json.hpp>

#include "client/cli/commands.h"
#include "client/cli/progress.h"
#include "client/cpp/ask_any.h"
#include "client/cpp/locations.h"
#include "client/cpp/raise.h"
#include "common/shape.h"
#include "common/size.h"
#include "common/text.h"

namespace chunkfeed::cli {
namespace {

using Finding = v1::VerifyResponse::Finding;

std::string Sentence(const Finding& finding) {
  std::string text = finding.field().empty() ? "" : "field " + Quoted(finding.field());
  if (!finding.where().empty()) text += ", " + finding.where();
  if (finding.kind() == Finding::KIND_NOT_SERVED) text += " is not served";
  return Printable(text.empty() ? finding.cause() : text + ": " + finding.cause());
}

absl::Status VerifyAt(const client::Connection& connection, const v1::VerifyRequest& request,
                      const Target& target, const LoaderOptions& options) {
  constexpr std::array kKeys = {"damaged", "missing", "not_served"};
  std::array<int64_t, 3> counts = {};
  nlohmann::ordered_json json;
  for (const char* key : kKeys) json[key] = nlohmann::json::array();
  std::string first_fault;
  v1::VerifyResponse last;
  std::optional<Progress> progress(std::in_place);
  CF_RETURN_IF_ERROR(connection.Verify(request, [&](v1::VerifyResponse& response) {
    if (!response.findings().empty() && !target.json) progress.emplace();  // wipes its line
    for (const Finding& finding : response.findings()) {
      const size_t kind =
          Finding::Kind_IsValid(finding.kind()) ? finding.kind() : Finding::KIND_DAMAGED;
      ++counts[kind];
      const bool is_fault =
          kind == Finding::KIND_DAMAGED ||
          (kind == Finding::KIND_MISSING && options.missing_chunks == MissingChunks::kError);
      if (is_fault && first_fault.empty()) first_fault = Sentence(finding);
      if (target.json) {
        json[kKeys[kind]].push_back(
            {{"field", finding.field()}, {"where", finding.where()}, {"cause", finding.cause()}});
      } else {
        std::puts(Sentence(finding).c_str());
      }
    }
    progress.value().Show(
        Real(response.chunks_done()) / Real(std::max<int64_t>(response.chunks(), 1)),
        response.bytes_done());
    last.Swap(&response);
  }));
  progress.reset();
  json["chunks"] = last.chunks_done();
  json["bytes"] = last.bytes_done();
  if (target.json) {
    fmt::print("{}\n", json.dump(2));
  } else {
    fmt::print("{} chunks, {}: {} damaged, {} missing{}\n", last.chunks_done(),
               FormatSize(last.bytes_done()), counts[0], counts[1],
               counts[1] > 0 && first_fault.empty() ? " (which read as the fill value)" : "");
  }
  std::fflush(stdout);
  return first_fault.empty() ? absl::OkStatus()
                             : Damaged("{}: {}", client::NameOf(request.dataset()), first_fault);
}

}  // namespace

void Verify(const Target& target, const LoaderOptions& options) {
  v1::VerifyRequest request;
  *request.mutable_dataset() =
      client::ValueOrRaise(client::Resolve(target.dataset(), target.server));
  request.mutable_fields()->Add(options.fields.begin(), options.fields.end());
  request.set_pad_ragged(options.ragged == Ragged::kPad);
  client::Raise(
      AskAny(target.server, client::Patience::kOneRound, [&](const client::Connection& connection) {
        return VerifyAt(connection, request, target, options);
      }));
}

}  // namespace chunkfeed::cli
