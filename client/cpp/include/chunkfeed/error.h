#pragma once

#include <stdexcept>

#define CHUNKFEED_API __attribute__((visibility("default")))

namespace chunkfeed {

// A failure of data, daemon, network or GPU. A bad argument is a std::invalid_argument.
class CHUNKFEED_API Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace chunkfeed
