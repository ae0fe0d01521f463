// One reader of the bit stream in each 32-bit element of a vector.
#pragma once

#include <array>
#include <cstdint>

#include "codecs/jpeg/codebook.h"
#include "kernels/simd.h"

namespace headrace::HEADRACE_ISA {

class BitReaders {
 public:
  // The least number of stream bits that a reader holds after seek(). Zeros follow them, so a
  // window that reaches the zeros starts with the true code, or with one that overruns kBits.
  static constexpr int kBits = 128 - 7;
  // This many symbols always fit in kBits.
  static constexpr int kSureSymbols = kBits / (jpeg::kLongestCode + jpeg::kLargestDcSize);

  // Plain loads and a transposition are faster than gathers, on some processors by far.
  [[gnu::always_inline]] void seek(const uint8_t* stream, U32 positions) {
    alignas(kVectorBytes) auto bytes = as<std::array<uint32_t, kInts>>(positions >> 3);
    asm("" : "+m"(bytes));  // or the compiler takes them out of the register one by one
    const I64 big_endian = _mm512_set4_epi32(0x0C0D0E0F, 0x08090A0B, 0x04050607, 0x00010203);
#pragma GCC unroll 4
    for (size_t n = 0; n < words_.size(); ++n) {
      const auto loaded = load_lanes<U8>([&](size_t lane) { return stream + bytes[4 * lane + n]; });
      words_[n] = ~as<U32>(shuffle(loaded, as<U8>(big_endian)));
    }
    words_ = transposed(words_);
    consume(positions & 7, kSureSymbols);
  }

  // Each reader's next 32 bits, inverted.
  U32 inverted_windows() const { return words_[0]; }

  // Drops `counts` bits (modulo 32). Words that `symbols_left` symbols can't reach aren't shifted.
  [[gnu::always_inline]] void consume(U32 counts, int symbols_left) {
#pragma GCC unroll 4
    for (int n = 0; n < std::min(symbols_left, 4); ++n) {
      const U32 next = n < 3 ? words_[n + 1] : ~U32{};
      words_[n] = as<U32>(_mm512_shldv_epi32(as<I64>(words_[n]), as<I64>(next), as<I64>(counts)));
    }
  }

 private:
  std::array<U32, 4> words_;
};

}  // namespace headrace::HEADRACE_ISA
