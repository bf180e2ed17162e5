# The daemon's codecs, for a client that decodes. The client looks for the module in lib/chunkfeed.
add_library(chunkfeed_decoders MODULE chunk_decoder.cc gpu_plan.cc module.cc)
target_link_libraries(chunkfeed_decoders PRIVATE
  chunkfeed_codec chunkfeed_storage PkgConfig::codecs ${CMAKE_DL_LIBS})
target_link_options(chunkfeed_decoders PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(chunkfeed_decoders PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/chunkfeed UNITY_BUILD ON)
add_dependencies(chunkfeed_client chunkfeed_decoders)
install(TARGETS chunkfeed_decoders DESTINATION lib/chunkfeed)

# nvCOMP itself is never linked or shipped: the module loads the user's copy.
find_python_folder(nvcomp_wheel nvidia.libnvcomp)
find_path(NVCOMP_INCLUDE_DIR nvcomp.h HINTS ${nvcomp_wheel}/include)
if(NVCOMP_INCLUDE_DIR)
  target_sources(chunkfeed_decoders PRIVATE
    gpu_workspace.cc launch_steps.cc nvcomp_decoder.cc nvcomp_library.cc)
  target_include_directories(chunkfeed_decoders SYSTEM PRIVATE ${NVCOMP_INCLUDE_DIR})
else()
  message(WARNING "nvCOMP's headers are not installed, so this build cannot decode on a GPU.")
  target_sources(chunkfeed_decoders PRIVATE without_nvcomp.cc)
endif()
