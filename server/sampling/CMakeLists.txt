add_library(chunkfeed_sampling STATIC blocks.cc order.cc permutation.cc sampling.cc)
target_link_libraries(chunkfeed_sampling PUBLIC chunkfeed_format)
