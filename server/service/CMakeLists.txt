add_executable(chunkfeedd
  acceptor.cc address.cc allowance.cc call_wire.cc client_memory.cc config_file.cc
  connection_cutter.cc daemon.cc flags.cc gate.cc ledger.cc log.cc main.cc messages.cc metrics.cc
  notifier.cc private_clients.cc sampling_options.cc seats.cc stream_call.cc tokens.cc unix_door.cc)
target_link_libraries(chunkfeedd PRIVATE
  chunkfeed_pipeline chunkfeed_proto chunkfeed_grpc_reflection absl::synchronization CLI11::CLI11
  nlohmann_json::nlohmann_json OpenSSL::Crypto PkgConfig::prometheus spdlog::spdlog
  tomlplusplus::tomlplusplus)
# Most of its build time is in gRPC's and Protobuf's headers, which are then read three times.
set_target_properties(chunkfeedd PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 8)
install(TARGETS chunkfeedd)
