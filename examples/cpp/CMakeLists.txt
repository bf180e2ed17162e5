cmake_minimum_required(VERSION 3.20)
project(epochs LANGUAGES CXX)

find_package(chunkfeed REQUIRED)
add_executable(epochs epochs.cc)
target_link_libraries(epochs PRIVATE chunkfeed::chunkfeed)
