# The daemon looks for the module in ../lib/chunkfeed.
set(folder lib/chunkfeed)
add_library(chunkfeed_parquet MODULE column.cc dictionary_runs.cc footer.cc page_sieve.cc schema.cc)
target_include_directories(chunkfeed_parquet PRIVATE ${PROJECT_SOURCE_DIR})
set_target_properties(chunkfeed_parquet PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${folder} INSTALL_RPATH $ORIGIN
  UNITY_BUILD ON)

set(wheel_libraries "")
find_package(Parquet 27 CONFIG QUIET)
if(TARGET Parquet::parquet_shared)
  target_link_libraries(chunkfeed_parquet PRIVATE Parquet::parquet_shared)
else()
  # Debian has no Arrow, and pyarrow's wheel has its libraries and headers.
  find_python_folder(pyarrow pyarrow)
  if(pyarrow)
    file(GLOB wheel_libraries ${pyarrow}/libarrow.so.* ${pyarrow}/libparquet.so.*)
  endif()
  if(NOT wheel_libraries)
    message(FATAL_ERROR "Parquet needs Apache Arrow or pyarrow, which `scripts/setup build` "
                        "installs. To do without, configure with -DCHUNKFEED_PARQUET=OFF.")
  endif()
  file(COPY ${wheel_libraries} DESTINATION ${PROJECT_BINARY_DIR}/${folder})
  list(TRANSFORM wheel_libraries REPLACE ".*/" ${PROJECT_BINARY_DIR}/${folder}/)
  target_include_directories(chunkfeed_parquet SYSTEM PRIVATE ${pyarrow}/include)
  target_link_libraries(chunkfeed_parquet PRIVATE ${wheel_libraries})
endif()

install(TARGETS chunkfeed_parquet DESTINATION ${folder})
install(FILES ${wheel_libraries} DESTINATION ${folder})
