find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)

add_library(chunkfeed_python MODULE
  native/allocator.cc native/conversions.cc native/glue.cc native/loader_functions.cc
  native/memory.cc native/module.cc native/statistics_function.cc)
target_compile_definitions(chunkfeed_python PRIVATE Py_LIMITED_API=0x030b0000)
target_link_libraries(chunkfeed_python PRIVATE
  chunkfeed_client nlohmann_json::nlohmann_json Python::Module)
target_link_options(chunkfeed_python PRIVATE LINKER:--exclude-libs,ALL
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/native/exports.map)
add_dependencies(chunkfeed_python chunkfeedd chunkfeed_cli)
set_target_properties(chunkfeed_python PROPERTIES
  OUTPUT_NAME _native PREFIX "" SUFFIX .abi3.so LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

# Debian 12's patchelf cannot rename symbols, so it comes from PyPI: pip's build environment is first
# on PATH, and scripts/setup puts it beside its Python.
cmake_path(GET Python_EXECUTABLE PARENT_PATH python_folder)
if(SKBUILD)
  find_program(PATCHELF patchelf PATHS ENV PATH ${python_folder} NO_DEFAULT_PATH REQUIRED)
else()
  find_program(PATCHELF patchelf HINTS ${python_folder} REQUIRED)
endif()
set(carry Python::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/carry_libraries.py
  --patchelf ${PATCHELF} --nm ${CMAKE_NM} --client-module $<TARGET_FILE:chunkfeed_decoders>)

# With PYTHONPATH=build/python, the package runs from the build.
set(package ${PROJECT_BINARY_DIR}/python/chunkfeed)
if(CHUNKFEED_SANITIZE)
  # A sanitizer intercepts libstdc++'s symbols by their names.
  set_target_properties(chunkfeed_python PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
else()
  add_custom_command(OUTPUT ${package}/_native.abi3.so
    COMMAND ${carry} ${package} $<TARGET_FILE:chunkfeed_python>
    DEPENDS chunkfeed_python chunkfeed_decoders carry_libraries.py)
  add_custom_target(chunkfeed_package ALL DEPENDS ${package}/_native.abi3.so)
endif()
file(MAKE_DIRECTORY ${package})
file(GLOB sources CONFIGURE_DEPENDS chunkfeed/*.py chunkfeed/*.pyi chunkfeed/py.typed)
foreach(source ${sources} ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
  cmake_path(GET source FILENAME name)
  file(CREATE_LINK ${source} ${package}/${name} SYMBOLIC)
endforeach()

# What a wheel has besides the Python files.
set(staged ${PROJECT_BINARY_DIR}/wheel/chunkfeed)
set(modules --module $<TARGET_FILE:chunkfeed_remote> --module $<TARGET_FILE:chunkfeed_tiff>)
if(CHUNKFEED_PARQUET)
  list(APPEND modules --module $<TARGET_FILE:chunkfeed_parquet>)
endif()
add_custom_target(chunkfeed_wheel
  COMMAND ${carry} ${staged} $<TARGET_FILE:chunkfeed_python> --strip ${CMAKE_STRIP}
          --program $<TARGET_FILE:chunkfeedd> --program $<TARGET_FILE:chunkfeed_cli>
          ${modules} --origins ${PROJECT_BINARY_DIR}/wheel/origins.json)
install(DIRECTORY ${staged} DESTINATION . USE_SOURCE_PERMISSIONS COMPONENT wheel EXCLUDE_FROM_ALL)
