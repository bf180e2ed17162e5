add_library(chunkfeed_codec STATIC
  blosc.cc blosc_blocks.cc blosc_streams.cc bz2.cc checksum.cc codec.cc codec_chain.cc deflate.cc
  filter.cc inflate.cc interleave.cc lz4.cc lzma.cc packbits.cc shuffle.cc zstd.cc)
target_link_libraries(chunkfeed_codec PUBLIC chunkfeed_common PRIVATE PkgConfig::codecs BZip2::BZip2)
