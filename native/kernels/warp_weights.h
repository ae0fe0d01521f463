// The filters of Pillow's warps, for 16-bit levels with fractional bits. They weigh differences
// from one tap, so that a flat area keeps its level although the result is truncated.
#pragma once

#include <array>

#include "kernels/floats.h"

namespace headrace::HEADRACE_ISA {

constexpr int kWarpFractionBits = 6;

// A filter's weights along one direction, for positions that lie `fraction` past a pixel.
template <int kTaps>
class WarpWeights {
 public:
  static constexpr int kBefore = (kTaps - 1) / 2;  // how many taps lie before that pixel

  explicit WarpWeights(F32 fraction) {
    const F32 rest = 1 - fraction;
    if constexpr (kTaps == 2) weights_ = {fixed(fraction)};
    if constexpr (kTaps == 4) {  // Keys' cubic with a = -1, unlike that of Pillow's resize()
      weights_ = {fixed(-fraction * rest * rest), fixed(fraction * (1 + fraction * rest)),
                  fixed(-fraction * fraction * rest)};
    }
  }

  template <class Tap>
  [[gnu::always_inline]] I16 weigh(Tap tap) const {
    const I16 base = tap(kBefore);
    I16 sum = base;
#pragma GCC unroll 3
    for (int n = 0; n < kTaps - 1; ++n) {
      sum += multiply_fraction(tap(n < kBefore ? n : n + 1) - base, weights_[n]);
    }
    return sum;
  }

 private:
  // In both halves of each word.
  static I16 fixed(F32 weight) {
    const auto bits = as<U32>(smaller(rounded(weight * 32768), I32{} + 32767));
    return as<I16>(bits << 16 | (bits & 0xFFFF));
  }

  std::array<I16, kTaps - 1> weights_;
};

}  // namespace headrace::HEADRACE_ISA
