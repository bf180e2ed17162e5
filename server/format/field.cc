#include "server/format/field.h"

namespace chunkfeed::server {

absl::Status Field::Pin() {
  if (subfolder.empty()) return absl::OkStatus();
  CF_ASSIGN_OR_RETURN(const Folder own, folder->OpenFolder(subfolder));
  CF_ASSIGN_OR_RETURN(const FileStamp stamp, own.Stamp(""));
  if (!stamp.SameFile(subfolder_stamp)) return ChangedError();
  folder = std::make_shared<Folder>(own);
  subfolder.clear();
  return absl::OkStatus();
}

}  // namespace chunkfeed::server
