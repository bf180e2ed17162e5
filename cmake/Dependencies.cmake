# scripts/setup names Debian's packages, and environment.yml conda-forge's.

find_program(GRPC_CPP_PLUGIN grpc_cpp_plugin)
if(NOT GRPC_CPP_PLUGIN)
  message(FATAL_ERROR "The libraries that chunkfeed is built on are not installed. "
                      "Run `scripts/setup build` in its source folder first, or build in the "
                      "conda environment of environment.yml.")
endif()

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(absl REQUIRED)
find_package(fmt REQUIRED)
find_package(spdlog REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(CLI11 REQUIRED)
find_package(Protobuf REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(tomlplusplus REQUIRED)

pkg_check_modules(prometheus REQUIRED IMPORTED_TARGET prometheus-cpp-pull prometheus-cpp-core)
pkg_check_modules(highway REQUIRED IMPORTED_TARGET libhwy)
pkg_check_modules(uring REQUIRED IMPORTED_TARGET liburing)
pkg_check_modules(codecs REQUIRED IMPORTED_TARGET blosc libzstd libdeflate libisal liblz4 liblzf liblzma)
find_library(SZIP_LIBRARY sz REQUIRED)
find_package(BZip2 REQUIRED)
pkg_check_modules(remote REQUIRED IMPORTED_TARGET libcurl>=7.87 libdeflate libisal pugixml)
pkg_check_modules(tiff REQUIRED IMPORTED_TARGET libtiff-4>=4.5)
pkg_check_modules(xml REQUIRED IMPORTED_TARGET pugixml)
find_program(FLATC flatc REQUIRED)

# A shared libgrpc crashes a program that loads another gRPC, since the two export the same unique
# symbols. So its archives, where there are any, are linked in and hidden. Debian's archives of
# Abseil and Protobuf are not position-independent, and stay shared.
pkg_check_modules(grpc REQUIRED IMPORTED_TARGET grpc++)
add_library(chunkfeed_grpc INTERFACE)
add_library(chunkfeed_grpc_reflection INTERFACE)
pkg_get_variable(grpc_libdir grpc++ libdir)
find_library(GRPC_ARCHIVE libgrpc++.a PATHS ${grpc_libdir} PATH_SUFFIXES ${CMAKE_LIBRARY_ARCHITECTURE}
             NO_DEFAULT_PATH)
if(GRPC_ARCHIVE AND NOT CHUNKFEED_SANITIZE)
  set(libraries ${grpc_STATIC_LIBRARIES})
  list(TRANSFORM libraries REPLACE "^(grpc\\+\\+|grpc|gpr|upb|address_sorting)$" "-l:lib\\1.a")
  target_link_libraries(chunkfeed_grpc INTERFACE ${libraries})
  target_link_directories(chunkfeed_grpc INTERFACE ${grpc_STATIC_LIBRARY_DIRS})
  target_include_directories(chunkfeed_grpc SYSTEM INTERFACE ${grpc_INCLUDE_DIRS})
  target_link_libraries(chunkfeed_grpc_reflection INTERFACE -l:libgrpc++_reflection.a)
else()
  target_link_libraries(chunkfeed_grpc_reflection INTERFACE grpc++_reflection)
  target_link_libraries(chunkfeed_grpc INTERFACE PkgConfig::grpc)
endif()
target_link_libraries(chunkfeed_grpc_reflection INTERFACE chunkfeed_grpc protobuf::libprotobuf)

# Sets `result` to the folder of a Python package that is only wanted for its C++ files, or to nothing.
function(find_python_folder result package)
  execute_process(COMMAND ${PROJECT_SOURCE_DIR}/scripts/python --path
                  OUTPUT_VARIABLE own_python OUTPUT_STRIP_TRAILING_WHITESPACE)
  foreach(python ${Python_EXECUTABLE} ${own_python} python3)
    execute_process(
      COMMAND ${python} -c "import importlib.util as u; print(*u.find_spec('${package}').submodule_search_locations)"
      OUTPUT_VARIABLE folder OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
    if(folder)
      break()
    endif()
  endforeach()
  set(${result} "${folder}" PARENT_SCOPE)
endfunction()
