add_library(chunkfeed_service STATIC
  address.cc daemon.cc messages.cc private_clients.cc stream_call.cc)
target_link_libraries(chunkfeed_service PUBLIC chunkfeed_pipeline chunkfeed_proto spdlog::spdlog)

add_executable(chunkfeedd flags.cc main.cc)
target_link_libraries(chunkfeedd PRIVATE chunkfeed_service CLI11::CLI11)
install(TARGETS chunkfeedd)
