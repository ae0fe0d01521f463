// Levels as floats, for arithmetic that has to round as torchvision's does.
#pragma once

#include <array>

#include "kernels/simd.h"

namespace headrace::HEADRACE_ISA {

inline F32 to_floats(I32 values) { return __builtin_convertvector(values, F32); }
inline I32 truncated(F32 values) { return __builtin_convertvector(values, I32); }
inline I32 is_nan(F32 values) { return (as<I32>(values) & INT32_MAX) > 0x7F800000; }

// Rounds to nearest, ties to even, for magnitudes below 2^22: adding kLarge leaves no fraction.
inline I32 rounded(F32 values) {
  constexpr float kLarge = 0x1.8p23F;
  return as<I32>(values + kLarge) - as<int32_t>(kLarge);
}

// Pillow 13's blend of two images, plus the half that makes truncation round it.
inline F32 pillow_blend(F32 from, F32 to, float share) { return from + (to - from) * share + 0.5F; }

// Converts a vector of levels to floats, in an order that pack() undoes.
inline std::array<F32, 4> unpack_floats(U8 levels) {
  const auto halves = zip<1>(as<I32>(levels), I32{});
  const auto low = zip<2>(halves.low, I32{});
  const auto high = zip<2>(halves.high, I32{});
  return {to_floats(low.low), to_floats(low.high), to_floats(high.low), to_floats(high.high)};
}

// Applies a function of floats to vectors of levels. Its results are truncated and clipped.
template <class Function, class... Bytes>
[[gnu::always_inline]] inline U8 in_floats(Function function, Bytes... levels) {
  return [&](auto... floats) {
    const auto part = [&](int n) { return truncated(function(floats[n]...)); };
    return pack(pack(part(0), part(1)), pack(part(2), part(3)));
  }(unpack_floats(levels)...);
}

}  // namespace headrace::HEADRACE_ISA
