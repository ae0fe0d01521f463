// Decodes the literals and matches of one deflate block.
#pragma once

#include <cstdint>

#include "codecs/png/codes.h"
#include "codecs/png/walkers.h"

namespace headrace::HEADRACE_ISA {

// Where a stream has got to, in its input and its output.
struct Flow {
  // The input may be read this far past its end, and the output written this far past `limit`.
  static constexpr size_t kInputSlack = 2048;
  static constexpr size_t kOutputSlack = 1024;

  const uint8_t* stream = nullptr;
  uint64_t position = 0;  // in bits
  uint64_t end = 0;
  const uint8_t* history = nullptr;  // the earliest output that is still there
  uint8_t* out = nullptr;
  const uint8_t* limit = nullptr;
};

class TokenDecoder {
 public:
  void restart() { is_walking_ = false; }
  // Goes on at least until the output reaches `wanted`, which is at most its limit. Returns whether
  // the block has ended instead. Throws Declined.
  bool run(const png::Codes& codes, Flow& flow, const uint8_t* wanted);

 private:
  // These return whether the block has ended.
  bool run_walkers(const png::Codes& codes, Flow& flow);
  bool adopt(const png::Codes& codes, Flow& flow, uint64_t origin, const DeflateWalkers::Log& log,
             int step);

  DeflateWalkers walkers_;
  uint32_t spacing_ = 0;  // the bits that a walker is expected to cover
  bool is_walking_ = false;
};

}  // namespace headrace::HEADRACE_ISA
