add_library(chunkfeed_common STATIC
  copy.cc credentials.cc element_type.cc frame.cc memory_link.cc module.cc pages.cc shape.cc
  shared_pages.cc size.cc status.cc steps.cc text.cc unix_socket.cc)
target_include_directories(chunkfeed_common PUBLIC ${PROJECT_SOURCE_DIR} include)
target_compile_definitions(chunkfeed_common PUBLIC CHUNKFEED_VERSION="${PROJECT_VERSION}")
target_link_libraries(chunkfeed_common PUBLIC
  absl::any_invocable absl::inlined_vector absl::status absl::statusor fmt::fmt Threads::Threads
  PRIVATE OpenSSL::Crypto ${CMAKE_DL_LIBS})
install(DIRECTORY include/ TYPE INCLUDE)
