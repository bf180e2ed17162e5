#include "tests/support/files.h"

#include <cstdlib>
#include <fstream>
#include <thread>

namespace chunkfeed::test {

namespace fs = std::filesystem;

fs::path DataPath(const std::string& name) { return fs::path(CHUNKFEED_TEST_DATA) / name; }

std::string ReadFile(const fs::path& path) {
  std::string bytes(fs::file_size(path), '\0');
  std::ifstream(path, std::ios::binary).read(bytes.data(), std::ssize(bytes));
  return bytes;
}

void WriteFile(const fs::path& path, std::string_view bytes) {
  fs::create_directories(path.parent_path());
  std::ofstream(path, std::ios::binary).write(bytes.data(), std::ssize(bytes));
}

void LetFileClockTick() { std::this_thread::sleep_for(std::chrono::milliseconds(25)); }

Scratch::Scratch() {
  std::string pattern = fs::temp_directory_path() / "chunkfeed-test-XXXXXX";
  CF_CHECK(mkdtemp(pattern.data()) != nullptr);
  path_ = pattern;
}

Scratch::~Scratch() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

void Scratch::Copy(const std::string& name) const {
  fs::copy(DataPath(name), path_ / name, fs::copy_options::recursive);
}

}  // namespace chunkfeed::test
