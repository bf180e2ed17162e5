add_library(chunkfeed_sampling STATIC
  blocks.cc dimensions.cc grid.cc mixing.cc nulls.cc order.cc outputs.cc permutation.cc picks.cc
  sampling.cc share.cc stacking.cc)
target_link_libraries(chunkfeed_sampling PUBLIC chunkfeed_kernels)
