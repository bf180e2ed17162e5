cmake_minimum_required(VERSION 3.25)
project(chunkfeed VERSION 0.1.0 LANGUAGES C CXX)

option(CHUNKFEED_TESTS "Build the tests and benchmarks" OFF)
option(CHUNKFEED_PYTHON_MODULE "Build the Python package" OFF)
option(CHUNKFEED_PARQUET "Read Parquet, through Apache Arrow" ON)
option(CHUNKFEED_WERROR "Treat compiler warnings as errors" OFF)
set(CHUNKFEED_SANITIZE "" CACHE STRING "A value for -fsanitize=, such as address,undefined")

include(GNUInstallDirs)
include(cmake/Compiler.cmake)
include(cmake/Dependencies.cmake)

# The tests' Python, which scripts/setup makes. Its headers serve every later version too.
if(CHUNKFEED_TESTS AND NOT Python_EXECUTABLE)
  execute_process(COMMAND ${PROJECT_SOURCE_DIR}/scripts/python --path
                  OUTPUT_VARIABLE Python_EXECUTABLE OUTPUT_STRIP_TRAILING_WHITESPACE)
endif()

# Each folder depends only on those before it. The client never links server/.
add_subdirectory(common)
add_subdirectory(proto)
add_subdirectory(server)
add_subdirectory(client)
add_subdirectory(deploy)

if(CHUNKFEED_TESTS)
  enable_testing()
  add_subdirectory(tests)
  if(NOT CHUNKFEED_SANITIZE)
    add_subdirectory(bench)
  endif()
endif()
