// A Huffman table small enough for AVX-512's registers, where one shuffle looks up a whole vector.
//
// Note [Float keys]: long codes start with many ones, and few codes have the same number of them.
// So that number, with the three bits after the first zero, tells nearly all codes apart. Inverting
// the next bits and converting them to a float puts just those in the exponent and the top of the
// mantissa: a 7-bit key. A key that several codes share is an "escape", left to the Codebook.
#pragma once

#include <array>
#include <cstdint>

#include "codecs/jpeg/codebook.h"
#include "kernels/simd.h"

namespace headrace::HEADRACE_ISA {

constexpr int kKeyShift = 20;
constexpr int kShortestEscape = 5;

// Returns each window's key, from bit kKeyShift up. No code starts with 16 ones, so the exponent's
// low 4 bits are enough.
inline U32 keyed(U32 inverted_windows) {
  return as<U32>(
      _mm512_cvt_roundepu32_ps(as<I64>(inverted_windows), _MM_FROUND_TO_ZERO | _MM_FROUND_NO_EXC));
}

// A table with one byte for each key.
struct KeyedBytes {
  static constexpr int kKeys = 2 * kVectorBytes;

  U8 operator[](U8 keys) const {
    return as<U8>(_mm512_permutex2var_epi8(load<I64>(bytes.data()), as<I64>(keys),
                                           load<I64>(&bytes[kVectorBytes])));
  }

  alignas(kVectorBytes) std::array<uint8_t, kKeys> bytes;
};

// The fields of each key's jpeg::Code. All are 0 for an escape.
struct AcTables {
  KeyedBytes length;
  KeyedBytes size;
  KeyedBytes advance;

  // Fills in each key that belongs to one code.
  void build(const jpeg::Codebook& book) {
    *this = {};
    // The conversion is exact, because a float has room for 16 bits.
    const auto rank = [](uint32_t top) {
      return as<uint32_t>(static_cast<float>(top << 16)) >> kKeyShift;
    };
    for (const jpeg::Code& code : book.codes()) {
      const uint32_t inverted = (1U << code.length) - 1 - code.bits;
      if (inverted >= 1U << (kShortestEscape - 1)) continue;
      const int left = jpeg::kLongestCode - code.length;
      const uint32_t first = rank(inverted << left);
      // The code's own bits give the exponent and the first bits of the mantissa.
      const uint32_t count = 16U >> std::bit_width(inverted);
      for (uint32_t n = first; n < first + count; ++n) {
        const size_t key = n % KeyedBytes::kKeys;
        length.bytes[key] = code.length;
        size.bytes[key] = code.size;
        advance.bytes[key] = code.advance;
      }
    }
  }
};

}  // namespace headrace::HEADRACE_ISA
