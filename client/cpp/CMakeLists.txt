# Lowest first. A file may include only its own folder and those before it.
set(folders base memory rpc decode cluster stream loader)
list(TRANSFORM folders APPEND /*.cc OUTPUT_VARIABLE patterns)
file(GLOB sources CONFIGURE_DEPENDS ${patterns})

# The objects also go into the command-line tool, which uses their inner headers.
add_library(chunkfeed_client OBJECT ${sources})
# Most of its build time is in Protobuf's headers.
set_target_properties(chunkfeed_client PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 12)
target_include_directories(chunkfeed_client PUBLIC include)
target_link_libraries(chunkfeed_client
  PUBLIC chunkfeed_common chunkfeed_proto ${CMAKE_DL_LIBS}
  PRIVATE nlohmann_json::nlohmann_json)

add_library(chunkfeed SHARED)
add_library(chunkfeed::chunkfeed ALIAS chunkfeed)
target_link_libraries(chunkfeed PRIVATE chunkfeed_client)
target_link_options(chunkfeed PRIVATE LINKER:--exclude-libs,ALL)
target_compile_features(chunkfeed PUBLIC cxx_std_20)
target_include_directories(chunkfeed PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/common/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
set_target_properties(chunkfeed PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})

include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/chunkfeed)
write_basic_package_version_file(chunkfeedConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(TARGETS chunkfeed EXPORT chunkfeed)
install(DIRECTORY include/ TYPE INCLUDE)
install(EXPORT chunkfeed NAMESPACE chunkfeed:: FILE chunkfeedConfig.cmake DESTINATION ${package_dir})
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/chunkfeedConfigVersion.cmake DESTINATION ${package_dir})
