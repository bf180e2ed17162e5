add_library(chunkfeed_format STATIC
  catalog.cc dataset.cc field.cc json.cc npy_file.cc npy_folder.cc npy_header.cc npy_member.cc ome.cc
  packing.cc shard_codec.cc walk.cc zarr_fill.cc zarr_group.cc zarr_keys.cc zarr_metadata.cc
  zarr_store.cc zarr_v2.cc zarr_v3.cc zarr_v3_codecs.cc)
target_link_libraries(chunkfeed_format
  PUBLIC chunkfeed_codec chunkfeed_io
  PRIVATE nlohmann_json::nlohmann_json)
target_link_libraries(chunkfeed_format PRIVATE absl::strings)
