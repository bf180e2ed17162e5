#include "tests/support/gpu/ptx_machine.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <sstream>

#include "tests/support/gpu/device_model.h"

namespace chunkfeed::test::cuda {
namespace {

// The registers that every kernel has.
enum Special : uint8_t { kTrue, kParameter, kBlockX, kBlockY, kGridY, kThread, kBlockThreads };

std::vector<std::string> WordsOf(std::string text, const std::string& separators) {
  std::ranges::replace_if(
      text, [&](char c) { return separators.find(c) != std::string::npos; }, ' ');
  std::vector<std::string> words;
  std::istringstream stream(text);
  for (std::string word; stream >> word;) words.push_back(word);
  return words;
}

uint64_t Truncated(uint64_t value, size_t bytes) {
  return bytes >= 8 ? value : value & ((uint64_t{1} << 8 * bytes) - 1);
}

}  // namespace

PtxKernel::PtxKernel(const std::string& module, const std::string& name) {
  using enum Operation;
  static const std::map<std::string, Operation> kOperations = {{"add", kAdd},
                                                               {"red.add", kAtomicAdd},
                                                               {"bra", kBranch},
                                                               {"div", kDivide},
                                                               {"setp.ge", kIsAtLeast},
                                                               {"ld", kLoad},
                                                               {"mov", kMove},
                                                               {"ld.param", kMove},
                                                               {"cvt.u64", kMove},
                                                               {"mul.lo", kMultiply},
                                                               {"mul.wide", kMultiply},
                                                               {"mad.lo", kMultiplyAdd},
                                                               {"mad.wide", kMultiplyAdd},
                                                               {"ret", kReturn},
                                                               {"st", kStore},
                                                               {"sub", kSubtract}};
  std::map<std::string, size_t> registers = {{"table", kParameter}, {"%ctaid.x", kBlockX},
                                             {"%ctaid.y", kBlockY}, {"%nctaid.y", kGridY},
                                             {"%tid.x", kThread},   {"%ntid.x", kBlockThreads}};
  registers_.assign(kBlockThreads + 1, 1);
  const auto add_register = [&](uint64_t value) {
    registers_.push_back(value);
    return registers_.size() - 1;
  };
  std::map<std::string, size_t> labels;
  std::map<size_t, std::string> targets;
  const size_t begin = module.find('{', module.find(".entry " + name + "("));
  std::istringstream body(module.substr(begin + 1, module.find('}', begin) - begin - 1));
  for (std::string line; std::getline(body, line);) {
    std::vector<std::string> words = WordsOf(line, ",;[]");
    if (words.empty()) continue;
    if (words[0].ends_with(':')) {
      labels[WordsOf(line, ":")[0]] = instructions_.size();
      continue;
    }
    if (words[0] == ".reg") {
      for (size_t i = 2; i < words.size(); ++i)
        registers[words[i]] = add_register(0xdeadbeefdeadbeef);
      continue;
    }
    Instruction& instruction = instructions_.emplace_back();
    if (words[0].starts_with('@')) {
      instruction.guard = registers.at(words[0].substr(1));
      words.erase(words.begin());
    }
    const size_t type = words[0].rfind(".u");
    instruction.operation = kOperations.at(words[0].substr(0, type));
    instruction.bytes = type == std::string::npos ? 0 : std::stoul(words[0].substr(type + 2)) / 8;
    instruction.wide = words[0].find(".wide") != std::string::npos;
    if (instruction.operation == kBranch) targets[instructions_.size() - 1] = words.at(1);
    for (size_t i = 1; instruction.operation != kBranch && i < words.size(); ++i) {
      const std::vector<std::string> parts = WordsOf(words[i], "+");
      if (parts.size() > 1) instruction.offset = std::stoul(parts[1]);
      instruction.operands.push_back(std::isdigit(parts[0][0]) != 0
                                         ? add_register(std::stoul(parts[0]))
                                         : registers.at(parts[0]));
    }
  }
  for (const auto& [branch, label] : targets) instructions_[branch].offset = labels.at(label);
}

void PtxKernel::Run(uint64_t parameter, unsigned grid_x, unsigned grid_y,
                    unsigned block_threads) const {
  std::vector<uint64_t> registers;
  for (uint64_t i = uint64_t{grid_x} * grid_y * block_threads; i-- > 0;) {
    registers = registers_;
    registers[kParameter] = parameter;
    registers[kBlockX] = i / block_threads / grid_y;
    registers[kBlockY] = i / block_threads % grid_y;
    registers[kGridY] = grid_y;
    registers[kThread] = i % block_threads;
    registers[kBlockThreads] = block_threads;
    RunThread(registers);
  }
}

void PtxKernel::RunThread(std::vector<uint64_t>& registers) const {
  using enum Operation;
  for (size_t next = 0;;) {
    const Instruction& instruction = instructions_.at(next++);
    if (registers[instruction.guard] == 0) continue;
    const size_t bytes = instruction.bytes;
    const auto whole = [&](size_t i) { return registers[instruction.operands[i]]; };
    const auto in = [&](size_t i) { return Truncated(whole(i), bytes); };
    const auto memory = [&](size_t i, bool writes) {
      const uint64_t address = whole(i) + instruction.offset;
      if (address % bytes != 0) faults.emplace_back("a kernel's access is misaligned");
      return Access(address, bytes, writes);
    };
    uint64_t value = 0;
    switch (instruction.operation) {
      case kReturn:
        return;
      case kBranch:
        next = instruction.offset;
        continue;
      case kAtomicAdd:
        std::memcpy(&value, memory(0, true), bytes);
        [[fallthrough]];
      case kStore:
        value += in(1);
        std::memcpy(memory(0, true), &value, bytes);
        continue;
      case kLoad:
        std::memcpy(&value, memory(1, false), bytes);
        break;
      case kMove:
        value = in(1);
        break;
      case kAdd:
        value = in(1) + in(2);
        break;
      case kSubtract:
        value = in(1) - in(2);
        break;
      case kDivide:
        value = in(1) / in(2);
        break;
      case kIsAtLeast:
        value = in(1) >= in(2) ? 1 : 0;
        break;
      case kMultiplyAdd:
        value = whole(3);
        [[fallthrough]];
      case kMultiply:
        value += in(1) * in(2);
        break;
    }
    registers[instruction.operands[0]] = Truncated(value, instruction.wide ? 2 * bytes : bytes);
  }
}

}  // namespace chunkfeed::test::cuda
