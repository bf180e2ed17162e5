// What only mounted file systems have: links, modes, leases, descriptors and renamed folders.
#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/stat.h>

#include <csignal>
#include <future>
#include <thread>

#include "common/descriptor.h"
#include "server/storage/local/file_stamp.h"
#include "server/storage/metadata_reader.h"
#include "tests/support/backends.h"

namespace chunkfeed::server {
namespace {

namespace fs = std::filesystem;
using test::ErrorOf;
using test::Must;
using testing::HasSubstr;

class LocalStorageTest : public testing::Test {
 protected:
  std::unique_ptr<Snapshot> SnapshotOf(const SnapshotOptions::Use& use) {
    std::unique_ptr<Snapshot> snapshot = storage_.TakeSnapshot({storage_.Now(), {use}});
    test::LetFileClockTick();
    return snapshot;
  }
  Folder FolderAt(const std::string& path) const { return {path, Must(storage_.Stat(path)).id}; }

  const test::Scratch scratch_;
  test::TestBackend backend_{test::BackendKind::kProduction, 0, scratch_.path(),
                             /*most_folders=*/1};
  const Storage& storage_ = backend_.storage();
};

TEST_F(LocalStorageTest, CallsOnlyAnAbsentFileMissing) {
  backend_.Write("file", "1");
  fs::create_symlink("nowhere", scratch_ / "dangling");
  fs::create_symlink("loop", scratch_ / "loop");
  fs::create_directory(scratch_ / "folder");
  ASSERT_EQ(mkfifo((scratch_ / "pipe").c_str(), 0600), 0);
  const std::unique_ptr<Snapshot> snapshot = SnapshotOf({FolderAt("")});
  EXPECT_EQ(Must(snapshot->Open(FolderAt(""), "folder/absent/0")), nullptr);
  for (const char* path : {"dangling", "dangling/0", "loop", "folder", "pipe", "file/0"})
    EXPECT_FALSE(snapshot->Open(FolderAt(""), path).ok()) << path;
}

TEST_F(LocalStorageTest, FollowsLinksInsideTheRootAndNoOthers) {
  backend_.Write("root/a/file", "inside");
  backend_.Write("root2/file", "outside");
  fs::create_directory(scratch_ / "root/b");
  fs::create_symlink("../a/file", scratch_ / "root/b/relative");
  fs::create_symlink(scratch_ / "root/a", scratch_ / "root/b/absolute");
  fs::create_symlink("../../root2", scratch_ / "root/b/out");
  fs::create_symlink(scratch_ / "root2/file", scratch_ / "root/b/absolute_out");
  const std::unique_ptr<Storage> root = Must(OpenLocalStorage(backend_.io, scratch_ / "root"));
  const std::unique_ptr<Snapshot> snapshot = root->TakeSnapshot({.uses = {{}}});
  for (const char* path : {"b/relative", "b/absolute/file"})
    EXPECT_EQ(Must(MetadataReader(*Must(root->Open(path)), true).Read(0, 100)), "inside");
  for (const std::string& path :
       std::vector<std::string>{"b/out/file", "b/absolute_out", "../root2/file",
                                "a/../../root2/file", scratch_ / "root2/file"}) {
    EXPECT_TRUE(absl::IsPermissionDenied(root->Open(path).status())) << path;
    EXPECT_TRUE(absl::IsPermissionDenied(root->Stat(path).status())) << path;
    EXPECT_TRUE(absl::IsPermissionDenied(snapshot->Open({}, path).status())) << path;
    EXPECT_EQ(snapshot->TryOpen({}, path), nullptr) << path;
  }
  EXPECT_FALSE(root->List("b/out", SIZE_MAX).ok());
  EXPECT_TRUE(absl::IsPermissionDenied(snapshot->Open({"b/out"}, "file").status()));
}

TEST_F(LocalStorageTest, NeverReadsAFolderThatWasRenamedIntoPlace) {
  for (const char* path : {"held/0", "unheld/0"}) backend_.Write(path, "old");
  for (const char* path : {"new_held/0", "new_unheld/0"}) backend_.Write(path, "other");
  const Folder held = FolderAt("held");
  const Folder unheld = FolderAt("unheld");
  const std::unique_ptr<Snapshot> snapshot = SnapshotOf({held});
  for (const std::string name : {"held", "unheld"}) {
    fs::rename(scratch_ / name, scratch_ / ("old_" + name));
    fs::rename(scratch_ / ("new_" + name), scratch_ / name);
  }
  EXPECT_EQ(Must(snapshot->Open(held, "0"))->size(), 3);
  EXPECT_EQ(snapshot->Open(unheld, "0").status(), ChangedError());
}

TEST_F(LocalStorageTest, TellsSavedAttributesFromARemovedChunk) {
  for (const bool listed_at_once : {true, false}) {
    backend_.Write("array/0", "1");
    const std::unique_ptr<Snapshot> snapshot =
        SnapshotOf({.folder = FolderAt("array"), .worth_listing = listed_at_once});
    EXPECT_TRUE(listed_at_once || Must(snapshot->Open(FolderAt("array"), "1")) == nullptr);
    backend_.Write(fmt::format("array/.zattrs{}", listed_at_once), "{}");
    backend_.Remove("array/0");
    EXPECT_EQ(Must(snapshot->Open(FolderAt("array"), "2")), nullptr);
    EXPECT_THAT(ErrorOf(snapshot->Open(FolderAt("array"), "0")),
                HasSubstr("its folder was changed"));
  }
}

TEST_F(LocalStorageTest, WaitsForAWriteLease) {
  backend_.Write("file", "12345");
  const Descriptor holder(open((scratch_ / "file").c_str(), O_RDWR | O_CLOEXEC));
  if (fcntl(holder.get(), F_SETSIG, SIGURG) != 0 || fcntl(holder.get(), F_SETLEASE, F_WRLCK) != 0)
    GTEST_SKIP() << "this file system has no leases";
  auto opened = std::async(std::launch::async, [&] { return storage_.Open("file"); });
  while (fcntl(holder.get(), F_GETLEASE) == F_WRLCK) std::this_thread::yield();
  EXPECT_EQ(opened.wait_for(std::chrono::milliseconds(20)), std::future_status::timeout);
  fcntl(holder.get(), F_SETLEASE, F_UNLCK);
  EXPECT_EQ(Must(opened.get())->size(), 5);
}

TEST(FileStamp, TrustsNoTimeOfAMountedBucketsFolder) {
  FileStamp stamp = {
      .mode = S_IFDIR, .accessed_ns = 5, .modified_ns = 5, .changed_ns = 5, .mount = Mount::kFuse};
  EXPECT_FALSE(stamp.Info().version.settled);
  stamp.accessed_ns = 1'000'000'000;
  EXPECT_TRUE(stamp.Info().version.settled);
}

}  // namespace
}  // namespace chunkfeed::server
