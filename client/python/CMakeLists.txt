find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)

# With PYTHONPATH=build/python, the package runs from the build.
set(package ${PROJECT_BINARY_DIR}/python/chunkfeed)

# The script says why. The copy is linked first, which leaves the original unneeded.
set(own_protobuf ${package}/libcfproto.so)
add_custom_command(
  OUTPUT ${own_protobuf}
  COMMAND Python::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/isolate_library.py
          $<TARGET_FILE:protobuf::libprotobuf> ${own_protobuf}
  DEPENDS isolate_library.py $<TARGET_FILE:protobuf::libprotobuf>)
add_custom_target(chunkfeed_protobuf DEPENDS ${own_protobuf})

add_library(chunkfeed_python MODULE
  native/conversions.cc native/feed_functions.cc native/glue.cc native/memory.cc native/module.cc)
target_compile_definitions(chunkfeed_python PRIVATE Py_LIMITED_API=0x030b0000)
target_link_libraries(chunkfeed_python PRIVATE
  ${own_protobuf} chunkfeed_client nlohmann_json::nlohmann_json Python::Module)
target_link_options(chunkfeed_python PRIVATE LINKER:--exclude-libs,ALL
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/native/exports.map)
add_dependencies(chunkfeed_python chunkfeedd chunkfeed_cli chunkfeed_protobuf)
set_target_properties(chunkfeed_python PROPERTIES
  OUTPUT_NAME _native PREFIX "" SUFFIX .abi3.so LIBRARY_OUTPUT_DIRECTORY ${package}
  INSTALL_RPATH $ORIGIN)
file(MAKE_DIRECTORY ${package})
file(GLOB sources CONFIGURE_DEPENDS chunkfeed/*.py chunkfeed/*.pyi chunkfeed/py.typed)
foreach(source ${sources} ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
  cmake_path(GET source FILENAME name)
  file(CREATE_LINK ${source} ${package}/${name} SYMBOLIC)
endforeach()

install(TARGETS chunkfeed_python DESTINATION chunkfeed COMPONENT wheel EXCLUDE_FROM_ALL)
install(TARGETS chunkfeedd chunkfeed_cli DESTINATION chunkfeed/bin COMPONENT wheel EXCLUDE_FROM_ALL)
install(PROGRAMS ${own_protobuf} DESTINATION chunkfeed COMPONENT wheel EXCLUDE_FROM_ALL)
