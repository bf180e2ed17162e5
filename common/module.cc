#include "common/module.h"

#include <dlfcn.h>
#include <link.h>

namespace chunkfeed {

std::filesystem::path OwnFolder() {
  Dl_info info = {};
  link_map* library = nullptr;
  dladdr1(reinterpret_cast<void*>(&OwnFolder), &info, reinterpret_cast<void**>(&library),
          RTLD_DL_LINKMAP);
  // The main program has no name there.
  const bool shared = library != nullptr && library->l_name[0] != '\0';
  std::error_code ignored;
  // The link also leads to a program that an upgrade has replaced.
  return (shared ? std::filesystem::canonical(library->l_name, ignored)
                 : std::filesystem::read_symlink("/proc/self/exe", ignored))
      .parent_path();
}

absl::StatusOr<void*> LoadModule(std::string_view name, const char* entry_point) {
  const std::string file = fmt::format("lib/chunkfeed/libchunkfeed_{}.so", name);
  const std::filesystem::path own = OwnFolder();
  for (const auto& folder : {own, own.parent_path(), own.parent_path().parent_path()}) {
    std::error_code ignored;
    if (!folder.is_absolute() || !std::filesystem::exists(folder / file, ignored)) continue;
    void* library = dlopen((folder / file).c_str(), RTLD_NOW | RTLD_LOCAL);
    void* entry = library == nullptr ? nullptr : dlsym(library, entry_point);
    if (entry == nullptr) return Unusable("cannot load a module: {}", dlerror());
    return entry;
  }
  return Unsupported("there is no {}", (own.parent_path() / file).string());
}

}  // namespace chunkfeed
