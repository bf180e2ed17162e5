// Runs the few kinds of PTX instruction that chunkfeed's kernels have, so that tests check the text
// that a driver is given. It throws at any other.

#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace chunkfeed::test::cuda {

// A kernel with one 64-bit parameter, and blocks of one dimension.
class PtxKernel {
 public:
  PtxKernel(const std::string& module, const std::string& name);

  // Inside an operation.
  void Run(uint64_t parameter, unsigned grid_x, unsigned grid_y, unsigned block_threads) const;

 private:
  enum class Operation : uint8_t {
    kAdd,
    kAtomicAdd,
    kBranch,
    kDivide,
    kIsAtLeast,
    kLoad,
    kMove,
    kMultiply,
    kMultiplyAdd,
    kReturn,
    kStore,
    kSubtract
  };
  struct Instruction {
    Operation operation;
    size_t bytes = 0;  // of its operands
    bool wide = false;
    std::vector<size_t> operands;  // a register for each, or for the base of an address
    uint64_t offset = 0;           // in an address, or a branch's target
    size_t guard = 0;              // a register
  };

  void RunThread(std::vector<uint64_t>& registers) const;

  std::vector<Instruction> instructions_;
  std::vector<uint64_t> registers_;  // as they begin; numbers have one each
};

}  // namespace chunkfeed::test::cuda
