add_library(chunkfeed_codec STATIC blosc.cc blosc_blocks.cc codec.cc codec_chain.cc crc32c.cc deflate.cc zstd.cc)
target_link_libraries(chunkfeed_codec PUBLIC chunkfeed_common PRIVATE PkgConfig::codecs)
