add_library(chunkfeed_service STATIC
  address.cc client_memory.cc daemon.cc messages.cc private_clients.cc sampling_options.cc
  stream_call.cc unix_door.cc)
target_link_libraries(chunkfeed_service PUBLIC chunkfeed_pipeline chunkfeed_proto spdlog::spdlog)

add_executable(chunkfeedd flags.cc main.cc)
target_link_libraries(chunkfeedd PRIVATE chunkfeed_service CLI11::CLI11)
install(TARGETS chunkfeedd)
