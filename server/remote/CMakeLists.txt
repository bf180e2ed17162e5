# Buckets and web servers. The daemon looks for the module in ../lib/chunkfeed, and tests link the
# library behind it.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX /module.cc$)
add_library(chunkfeed_buckets STATIC ${sources})
target_link_libraries(chunkfeed_buckets PUBLIC chunkfeed_read absl::time
  PRIVATE PkgConfig::remote OpenSSL::SSL nlohmann_json::nlohmann_json)

add_library(chunkfeed_remote MODULE module.cc)
target_link_libraries(chunkfeed_remote PRIVATE chunkfeed_buckets)
set_target_properties(chunkfeed_remote PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/chunkfeed INSTALL_RPATH $ORIGIN)
install(TARGETS chunkfeed_remote DESTINATION lib/chunkfeed)
