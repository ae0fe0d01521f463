// kernels/vectors.h for NEON.
#pragma once

#include "kernels/vectors.h"

namespace headrace::HEADRACE_ISA {

constexpr bool kCanShuffle = true;

template <int kBytes, class V>
inline Halves<V> zip(V a, V b) {
  if constexpr (kBytes == 1) {
    const uint8x16x2_t zipped = vzipq_u8(as<uint8x16_t>(a), as<uint8x16_t>(b));
    return {as<V>(zipped.val[0]), as<V>(zipped.val[1])};
  } else if constexpr (kBytes == 2) {
    const uint16x8x2_t zipped = vzipq_u16(as<uint16x8_t>(a), as<uint16x8_t>(b));
    return {as<V>(zipped.val[0]), as<V>(zipped.val[1])};
  } else if constexpr (kBytes == 4) {
    const uint32x4x2_t zipped = vzipq_u32(as<uint32x4_t>(a), as<uint32x4_t>(b));
    return {as<V>(zipped.val[0]), as<V>(zipped.val[1])};
  } else {
    const auto x = as<uint64x2_t>(a);
    const auto y = as<uint64x2_t>(b);
    return {as<V>(vzip1q_u64(x, y)), as<V>(vzip2q_u64(x, y))};
  }
}

inline I32 dot_pairs(I16 a, I16 b) {
  const auto x = as<int16x8_t>(a);
  const auto y = as<int16x8_t>(b);
  return as<I32>(vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y)));
}

inline I16 multiply_fraction(I16 a, I16 b) {
  return as<I16>(vqrdmulhq_s16(as<int16x8_t>(a), as<int16x8_t>(b)));
}

inline U16 multiply_high(U16 a, U16 b) {
  const auto x = as<uint16x8_t>(a);
  const auto y = as<uint16x8_t>(b);
  return as<U16>(vuzp2q_u16(as<uint16x8_t>(vmull_u16(vget_low_u16(x), vget_low_u16(y))),
                            as<uint16x8_t>(vmull_high_u16(x, y))));
}

inline U8 excess(U8 a, U8 b) { return as<U8>(vqsubq_u8(as<uint8x16_t>(a), as<uint8x16_t>(b))); }

inline U8 rounded_mean(U8 a, U8 b) {
  return as<U8>(vrhaddq_u8(as<uint8x16_t>(a), as<uint8x16_t>(b)));
}

inline U32 shift_in(uint32_t first, U32 values) {
  return as<U32>(vextq_u32(vdupq_n_u32(first), as<uint32x4_t>(values), 3));
}

inline I16 pack(I32 a, I32 b) {
  return as<I16>(vqmovn_high_s32(vqmovn_s32(as<int32x4_t>(a)), as<int32x4_t>(b)));
}

inline U8 pack(I16 a, I16 b) {
  return as<U8>(vqmovun_high_s16(vqmovun_s16(as<int16x8_t>(a)), as<int16x8_t>(b)));
}

inline I16 narrow(I32 a, I32 b) { return pack(a, b); }

inline U8 narrow(I16 a, I16 b) { return pack(a, b); }

inline I16 widen_to_shorts(const uint8_t* from) { return as<I16>(vmovl_u8(vld1_u8(from))); }

inline I32 widen_to_ints(const uint8_t* from) {
  return as<I32>(vmovl_u16(vget_low_u16(vmovl_u8(vcreate_u8(load<uint32_t>(from))))));
}

inline Lane widen_to_lane(const void* from) {
  return as<Lane>(vmovl_s8(vld1_s8(static_cast<const int8_t*>(from))));
}

inline U8 shuffle(U8 bytes, U8 indices) {
  return as<U8>(vqtbl1q_u8(as<uint8x16_t>(bytes), as<uint8x16_t>(indices)));
}

inline int find_byte(U8 bytes, uint8_t wanted) {
  // The narrowing shift leaves four bits for each byte.
  return std::countr_zero(as<uint64_t>(vshrn_n_u16(as<uint16x8_t>(bytes == wanted), 4))) / 4;
}

inline void stream(void* to, I64 value) { store(to, value); }

inline void finish_streaming() {}

inline I16 interleave_high_halves(I32 a, I32 b) {
  return as<I16>(vtrn2q_s16(as<int16x8_t>(a), as<int16x8_t>(b)));
}

}  // namespace headrace::HEADRACE_ISA
