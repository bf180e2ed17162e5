add_library(chunkfeed_io STATIC
  direct_disk.cc file.cc file_view.cc folder.cc pread_disk.cc reader.cc uring_disk.cc)
target_link_libraries(chunkfeed_io PUBLIC chunkfeed_common PRIVATE PkgConfig::uring)
