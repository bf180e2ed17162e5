find_package(GTest REQUIRED)

set(data_dir ${CMAKE_CURRENT_BINARY_DIR}/data)
add_test(NAME write_data
         COMMAND ${Python_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/support/write_data.py ${data_dir})
add_test(NAME write_seeds
         COMMAND ${Python_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/fuzz/write_seeds.py ${data_dir}/.seeds)
set_tests_properties(write_seeds PROPERTIES DEPENDS write_data)
set_tests_properties(write_data write_seeds PROPERTIES FIXTURES_SETUP data)

add_library(test_support STATIC support/files.cc support/reference.cc)
target_compile_definitions(test_support PRIVATE CHUNKFEED_TEST_DATA="${data_dir}")
target_link_libraries(test_support PUBLIC chunkfeed_common GTest::gmock_main)

add_library(test_backends STATIC support/faulty_disk.cc support/file_server.cc support/memory_storage.cc)
target_link_libraries(test_backends PUBLIC chunkfeed_buckets test_support)

# Tests are compiled as one file and without optimisation, which saves most of their build time.
function(chunkfeed_test name)
  cmake_parse_arguments(ARG "" "" "SOURCES;LIBRARIES" ${ARGN})
  add_executable(${name} ${ARG_SOURCES})
  target_compile_options(${name} PRIVATE -O0)
  target_link_libraries(${name} PRIVATE test_support ${ARG_LIBRARIES})
  set_target_properties(${name} PROPERTIES
    UNITY_BUILD ON RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  add_test(NAME ${name} COMMAND ${name} --gtest_brief=1)
  set_tests_properties(${name} PROPERTIES FIXTURES_REQUIRED data)
endfunction()

set(fuzz_targets fuzz/targets.cc fuzz/format_targets.cc fuzz/remote_targets.cc
  fuzz/table_targets.cc ../server/parquet/dictionary_runs.cc)
chunkfeed_test(unit_test
  SOURCES common/common_test.cc server/runtime/thread_pool_test.cc server/format/parser_test.cc
          server/kernels/kernels_test.cc server/sampling/order_test.cc
          server/remote/remote_test.cc fuzz/replay_test.cc ${fuzz_targets}
  LIBRARIES chunkfeed_format chunkfeed_sampling chunkfeed_buckets)

if(CHUNKFEED_SANITIZE MATCHES fuzzer)
  add_executable(fuzzer fuzz/main.cc ${fuzz_targets})
  target_link_libraries(fuzzer PRIVATE chunkfeed_format chunkfeed_buckets -fsanitize=fuzzer)
endif()

# All of the daemon that has threads and no gRPC, so that ThreadSanitizer can see all of it.
chunkfeed_test(pipeline_test
  SOURCES server/runtime/quota_test.cc server/runtime/memory_pool_test.cc
          server/storage/storage_test.cc
          server/storage/local/local_storage_test.cc server/open/dataset_cache_test.cc
          server/scan/verify_test.cc
          server/pipeline/batch_memory_test.cc server/pipeline/harness.cc
          server/pipeline/preload_test.cc server/pipeline/property_test.cc
          server/pipeline/stream_test.cc
  LIBRARIES chunkfeed_pipeline test_backends)

# Stand-ins for NVIDIA's libraries, against their own headers, in a folder for LD_LIBRARY_PATH.
find_python_folder(cuda_wheel nvidia.cu13.include)
find_path(CUDA_INCLUDE_DIR cuda.h HINTS ${cuda_wheel} REQUIRED)
add_library(simulated_gpu OBJECT
  support/gpu/device_model.cc support/gpu/ptx_machine.cc support/gpu/python_controls.cc)
add_library(simulated_cuda SHARED support/gpu/simulated_cuda.cc $<TARGET_OBJECTS:simulated_gpu>)
add_library(simulated_old_cuda SHARED support/gpu/simulated_cuda.cc $<TARGET_OBJECTS:simulated_gpu>)
add_library(simulated_nvcomp SHARED support/gpu/simulated_nvcomp.cc)
foreach(target simulated_gpu simulated_cuda simulated_old_cuda simulated_nvcomp)
  target_include_directories(${target} PUBLIC ${PROJECT_SOURCE_DIR})
  target_include_directories(${target} SYSTEM PRIVATE ${NVCOMP_INCLUDE_DIR})
  set_target_properties(${target} PROPERTIES CXX_VISIBILITY_PRESET default OUTPUT_NAME cuda
    SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/simulated)
endforeach()
target_include_directories(simulated_cuda SYSTEM PRIVATE ${CUDA_INCLUDE_DIR})
target_include_directories(simulated_old_cuda SYSTEM PRIVATE ${CUDA_INCLUDE_DIR})
target_compile_definitions(simulated_old_cuda PRIVATE CHUNKFEED_OLD_DRIVER)
set_target_properties(simulated_old_cuda PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/simulated_old)
set_target_properties(simulated_nvcomp PROPERTIES OUTPUT_NAME nvcomp SOVERSION 6)
target_link_libraries(simulated_nvcomp PRIVATE simulated_cuda PkgConfig::codecs)

# Each is preloaded in the place of a part of the system.
foreach(name nss_names slow_stat thread_limit)
  add_library(${name} MODULE support/${name}.cc)
  set_target_properties(${name} PROPERTIES CXX_VISIBILITY_PRESET default)
endforeach()

# The client's threads without gRPC's, whose locks ThreadSanitizer cannot see.
chunkfeed_test(receiver_test
  SOURCES client/frames_test.cc client/stats_collector_test.cc client/shares_test.cc
          client/stored_frames_test.cc
  LIBRARIES chunkfeed_client)
chunkfeed_test(client_test SOURCES client/loader_test.cc LIBRARIES chunkfeed_client)
# Linking the simulation makes it the libcuda.so.1 that the library finds.
chunkfeed_test(cuda_test SOURCES client/cuda_test.cc LIBRARIES chunkfeed simulated_cuda)
add_test(NAME old_driver_test COMMAND cuda_test --gtest_brief=1)
set_tests_properties(old_driver_test PROPERTIES
  FIXTURES_REQUIRED data ENVIRONMENT LD_LIBRARY_PATH=${CMAKE_CURRENT_BINARY_DIR}/simulated_old)
add_dependencies(client_test chunkfeedd)
add_dependencies(cuda_test chunkfeedd)
add_dependencies(receiver_test chunkfeed_decoders)

set(environment CHUNKFEED_BUILD=${PROJECT_BINARY_DIR} CHUNKFEED_WERROR=${CHUNKFEED_WERROR}
    CHUNKFEED_SANITIZE=${CHUNKFEED_SANITIZE})
function(chunkfeed_pytest folder)
  cmake_parse_arguments(ARG "" "LABEL;INSIDE" "FLAGS" ${ARGN})
  add_test(NAME ${folder}_test COMMAND ${ARG_INSIDE} ${Python_EXECUTABLE} -m pytest -q -rfEs ${ARG_FLAGS}
                                       ${CMAKE_CURRENT_SOURCE_DIR}/${folder})
  set_tests_properties(${folder}_test PROPERTIES
    FIXTURES_REQUIRED data ENVIRONMENT "${environment}" LABELS "${ARG_LABEL}")
endfunction()

chunkfeed_pytest(programs)

set(isolated ${CMAKE_CURRENT_SOURCE_DIR}/buckets/isolated)
if(TARGET chunkfeed_python AND CHUNKFEED_SANITIZE)
  # Only the tests that load no other large library.
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libasan.so
                  OUTPUT_VARIABLE runtime OUTPUT_STRIP_TRAILING_WHITESPACE)
  list(APPEND environment "LD_PRELOAD=${runtime} libstdc++.so.6" ASAN_OPTIONS=detect_leaks=0)
  chunkfeed_pytest(python FLAGS -n 2)
  chunkfeed_pytest(gpu FLAGS --ignore-glob=*/test_torch_memory.py)
  chunkfeed_pytest(buckets INSIDE ${isolated} FLAGS -n 2 LABEL slow)
elseif(TARGET chunkfeed_python)
  chunkfeed_pytest(python FLAGS -n 3)  # many of them wait for a timeout
  chunkfeed_pytest(release)
  chunkfeed_pytest(gpu)
  chunkfeed_pytest(buckets INSIDE ${isolated} FLAGS -n 3 LABEL slow)
  foreach(folder frameworks cluster soak deploy packaging)
    chunkfeed_pytest(${folder} LABEL slow)
  endforeach()
endif()
