# Everything comes from the distribution; scripts/setup names Debian's packages.

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(absl REQUIRED)
find_package(fmt REQUIRED)
find_package(spdlog REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(CLI11 REQUIRED)
find_package(Protobuf REQUIRED)
find_program(GRPC_CPP_PLUGIN grpc_cpp_plugin REQUIRED)

pkg_check_modules(grpc REQUIRED IMPORTED_TARGET grpc++)
pkg_check_modules(uring REQUIRED IMPORTED_TARGET liburing)
pkg_check_modules(codecs REQUIRED IMPORTED_TARGET blosc libzstd libdeflate libisal)
