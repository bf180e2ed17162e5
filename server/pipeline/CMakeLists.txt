add_library(chunkfeed_pipeline STATIC
  assembly.cc chunk_cache.cc chunk_load.cc cutter.cc engine.cc fetch.cc gather.cc lookahead.cc
  memory_pool.cc nanoseconds.cc open_file.cc piece.cc quota.cc stream.cc stream_context.cc visit.cc)
target_link_libraries(chunkfeed_pipeline PUBLIC chunkfeed_sampling absl::flat_hash_map)
