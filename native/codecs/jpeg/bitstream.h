// A scan as one plain stream of bits.
#pragma once

#include <cstdint>
#include <vector>

#include "codecs/jpeg/header.h"
#include "core/errors.h"
#include "core/memory.h"
#include "kernels/simd.h"

namespace headrace::HEADRACE_ISA {

// peek() returns the bits from `bit` on, at the top of a word: a "window". This many are valid.
constexpr int kPeekBits = 57;
inline uint64_t peek(const uint8_t* stream, uint64_t bit) {
  return __builtin_bswap64(load<uint64_t>(stream + (bit >> 3))) << (bit & 7);
}

[[noreturn]] inline void decline_damage() { throw Declined("damaged JPEG data"); }

class Bitstream {
 public:
  // Zeros after the last byte, so that readers need to check their position only now and then.
  static constexpr size_t kPadding = 1024;

  // Removes the stuffed zeros and the restart markers, and checks all markers. Throws Declined.
  void unstuff(const jpeg::ScanHeader& scan);

  const uint8_t* data() const { return bytes_.data(); }
  uint32_t bits() const { return boundaries_.back(); }
  // A scan without restart markers is one interval.
  uint32_t interval_start(size_t interval) const { return boundaries_[interval]; }
  uint32_t interval_end(size_t interval) const { return boundaries_[interval + 1]; }

 private:
  Scratch<uint8_t> bytes_;
  std::vector<uint32_t> boundaries_;  // in bits
};

}  // namespace headrace::HEADRACE_ISA
