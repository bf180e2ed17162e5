add_library(chunkfeed_format STATIC
  catalog.cc content_hash.cc dataset.cc field.cc file_search.cc folder_search.cc joined_store.cc
  joiner.cc json.cc npy_file.cc npy_header.cc npy_member.cc npy_place.cc npy_samples.cc
  numpy_arrays.cc ome.cc open.cc packing.cc parquet.cc read_vector.cc seams.cc shard_codec.cc
  stored_chunk.cc walk.cc zarr_fill.cc zarr_folder_tree.cc zarr_group.cc zarr_keys.cc
  zarr_metadata.cc zarr_nodes.cc zarr_store.cc zarr_v2.cc zarr_v3.cc zarr_v3_codecs.cc
  zarr_zip_tree.cc zip_directory.cc zip_entry.cc)
target_link_libraries(chunkfeed_format
  PUBLIC chunkfeed_codec chunkfeed_io
  PRIVATE absl::strings nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
