#include "server/service/process/root.h"

#include <algorithm>
#include <filesystem>
#include <utility>

#include "common/module.h"
#include "common/url.h"
#include "server/format/icechunk/icechunk.h"
#include "server/storage/routed_storage.h"

namespace chunkfeed::server {
namespace {

constexpr std::string_view kFileScheme = "file://";

bool IsFileUrl(const std::string& url) { return url.starts_with(kFileScheme); }

}  // namespace

Storages::Storages(Root root, LocalIo& io, const RemoteLimits& limits)
    : root_(std::move(root)), io_(io), limits_(limits) {}

const RequestCounters* Storages::remote_totals() const {
  const MutexLock lock(mutex_);
  return remote_ == nullptr ? nullptr : &remote_->totals();
}

absl::StatusOr<std::unique_ptr<Storage>> Storages::OpenRemote(RemoteOptions options) {
  options.folder_marks = {"zarr.json", ".zarray", ".zgroup", ".zmetadata", ".zattrs"};
  options.folder_marks.insert(options.folder_marks.end(), kIcechunkMarks.begin(),
                              kIcechunkMarks.end());
  const MutexLock lock(mutex_);
  if (remote_ == nullptr) {
    CF_ASSIGN_OR_RETURN(void* entry, Within("this daemon cannot read URLs",
                                            LoadModule("remote", kRemoteEntryPoint)));
    remote_.reset(reinterpret_cast<RemoteEntryPoint>(entry)(limits_));
  }
  return remote_->Open(std::move(options));
}

absl::StatusOr<std::unique_ptr<Storage>> Storages::Open(Access access) {
  const bool is_private = root_.remote.is_private;
  if (!is_private && access.remote) {
    return BadArgument(
        "a shared daemon takes no storage options, allowed URLs or disk cache from a client; it "
        "has "
        "--storage-option, --allow-url and --disk-cache");
  }
  if (!is_private && !access.origins.empty())
    return BadArgument("a shared daemon serves only paths below its --root, and no URL");
  RemoteOptions options = std::move(access.remote).value_or(root_.remote);
  options.is_private = is_private;
  options.on_listed = std::move(access.on_listed);
  Routes routes = {.allow_option = is_private ? "allow_urls" : "--allow-url"};
  if (IsUrl(root_.path)) {
    options.allowed.push_back(routes.root_url = root_.path);
  } else {
    CF_ASSIGN_OR_RETURN(routes.root, OpenLocalStorage(io_, root_.path, root_.link_trees));
    std::error_code ignored;
    const std::string absolute = std::filesystem::absolute(root_.path, ignored).lexically_normal();
    if (!is_private) routes.urls.push_back({std::string(kFileScheme) + absolute, routes.root});
  }

  std::vector<std::string> prefixes(access.origins.begin(), access.origins.end());
  for (const std::string& prefix : options.allowed) {
    CF_RETURN_IF_ERROR(Within(routes.allow_option, CheckPrefix(prefix)));
    if (!IsFileUrl(prefix)) {
      prefixes.push_back(prefix);
    } else if (const std::string path = prefix.substr(kFileScheme.size()); is_private) {
      routes.urls.push_back({prefix, routes.root, path});
    } else if (auto folder = OpenLocalStorage(io_, path, root_.link_trees); folder.ok()) {
      routes.urls.push_back({prefix, *std::move(folder)});
    }
  }
  if (!prefixes.empty() || !options.storage_options.empty()) {
    CF_ASSIGN_OR_RETURN(const std::shared_ptr<const Storage> remote,
                        OpenRemote(std::move(options)));
    for (const std::string& prefix : prefixes) routes.urls.push_back({prefix, remote, prefix});
    if (routes.root == nullptr) routes.root = remote;
  }
  return NewRoutedStorage(std::move(routes));
}

}  // namespace chunkfeed::server
