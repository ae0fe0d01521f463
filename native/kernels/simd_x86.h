// kernels/vectors.h for SSE2, AVX2 and AVX-512.
#pragma once

#include <array>

#include "kernels/bits.h"
#include "kernels/vectors.h"

namespace headrace::HEADRACE_ISA {

constexpr bool kCanShuffle = kLanes > 1;

template <int kBytes, class V>
inline Halves<V> zip(V a, V b) {
  const auto x = as<I64>(a);
  const auto y = as<I64>(b);
  if constexpr (kBytes == 1) {
    return {as<V>(HEADRACE_X86(unpacklo_epi8)(x, y)), as<V>(HEADRACE_X86(unpackhi_epi8)(x, y))};
  } else if constexpr (kBytes == 2) {
    return {as<V>(HEADRACE_X86(unpacklo_epi16)(x, y)), as<V>(HEADRACE_X86(unpackhi_epi16)(x, y))};
  } else if constexpr (kBytes == 4) {
    return {as<V>(HEADRACE_X86(unpacklo_epi32)(x, y)), as<V>(HEADRACE_X86(unpackhi_epi32)(x, y))};
  } else {
    return {as<V>(HEADRACE_X86(unpacklo_epi64)(x, y)), as<V>(HEADRACE_X86(unpackhi_epi64)(x, y))};
  }
}

inline I32 dot_pairs(I16 a, I16 b) {
  return as<I32>(HEADRACE_X86(madd_epi16)(as<I64>(a), as<I64>(b)));
}

inline U16 multiply_high(U16 a, U16 b) {
  return as<U16>(HEADRACE_X86(mulhi_epu16)(as<I64>(a), as<I64>(b)));
}

inline U8 excess(U8 a, U8 b) { return as<U8>(HEADRACE_X86(subs_epu8)(as<I64>(a), as<I64>(b))); }

inline U8 rounded_mean(U8 a, U8 b) {
  return as<U8>(HEADRACE_X86(avg_epu8)(as<I64>(a), as<I64>(b)));
}

inline I16 pack(I32 a, I32 b) { return as<I16>(HEADRACE_X86(packs_epi32)(as<I64>(a), as<I64>(b))); }

inline U8 pack(I16 a, I16 b) { return as<U8>(HEADRACE_X86(packus_epi16)(as<I64>(a), as<I64>(b))); }

inline void finish_streaming() { _mm_sfence(); }

#if HEADRACE_VECTOR_BYTES == 16

inline I64 in_order(I64 packed) { return packed; }

inline U32 shift_in(uint32_t first, U32 values) {
  return as<U32>(_mm_slli_si128(as<I64>(values), 4)) | U32{first};
}

inline I16 multiply_fraction(I16 a, I16 b) {
  const auto high = as<U16>(_mm_mulhi_epi16(as<I64>(a), as<I64>(b)));
  const U16 low = as<U16>(a) * as<U16>(b);
  return as<I16>(high + high + (((low >> 14) + 1) >> 1));
}

inline I16 widen_to_shorts(const uint8_t* from) {
  return as<I16>(zip<1>(I64{load<long long>(from), 0}, I64{}).low);
}

inline I32 widen_to_ints(const uint8_t* from) {
  return zip<2>(zip<1>(I32{load<int32_t>(from), 0, 0, 0}, I32{}).low, I32{}).low;
}

inline Lane widen_to_lane(const void* from) {
  const I64 bytes{load<long long>(from), 0};
  return as<Lane>(zip<1>(bytes, bytes).low) >> 8;
}

inline int find_byte(U8 bytes, uint8_t wanted) {
  return std::countr_zero(static_cast<uint32_t>(_mm_movemask_epi8(as<I64>(bytes == wanted))) |
                          1U << kVectorBytes);
}

inline void stream(void* to, I64 value) { _mm_stream_si128(static_cast<__m128i*>(to), value); }

#else

inline I16 multiply_fraction(I16 a, I16 b) {
  return as<I16>(HEADRACE_X86(mulhrs_epi16)(as<I64>(a), as<I64>(b)));
}

inline Lane widen_to_lane(const void* from) {
  return as<Lane>(_mm_cvtepi8_epi16(_mm_loadl_epi64(static_cast<const __m128i*>(from))));
}

inline U8 shuffle(U8 bytes, U8 indices) {
  return as<U8>(HEADRACE_X86(shuffle_epi8)(as<I64>(bytes), as<I64>(indices)));
}

template <int kCount>
inline U16 drop_shorts(U16 values) {
  if constexpr (kCount == 0) return values;
  return as<U16>(HEADRACE_X86(bsrli_epi128)(as<I64>(values), 2 * kCount));
}

#endif

#if HEADRACE_VECTOR_BYTES == 32

inline I64 in_order(I64 packed) { return _mm256_permute4x64_epi64(packed, 0b11'01'10'00); }

inline U32 shift_in(uint32_t first, U32 values) {
  const I64 before =
      _mm256_inserti128_si256(as<I64>(U32{} + first), _mm256_castsi256_si128(as<I64>(values)), 1);
  return as<U32>(_mm256_alignr_epi8(as<I64>(values), before, 12));
}

inline I16 widen_to_shorts(const uint8_t* from) {
  return as<I16>(_mm256_cvtepu8_epi16(load<__m128i>(from)));
}

inline I32 widen_to_ints(const uint8_t* from) {
  return as<I32>(_mm256_cvtepu8_epi32(_mm_loadl_epi64(reinterpret_cast<const __m128i*>(from))));
}

inline U16 repeat_piece(const uint16_t* from) {
  U16 piece = load<U16>(from);
  asm("" : "+x"(piece));  // or GCC loads it again for each use
  return piece;
}

inline Halves<U16> unzip_lanes(U16 a, U16 b) {
  const auto x = as<I64>(a);
  const auto y = as<I64>(b);
  return {as<U16>(_mm256_inserti128_si256(x, _mm256_castsi256_si128(y), 1)),
          as<U16>(_mm256_permute2x128_si256(x, y, 0x31))};
}

template <class V, class Address>
inline V load_lanes(Address address) {
  return as<V>(_mm256_set_m128i(load<__m128i>(address(1)), load<__m128i>(address(0))));
}

inline int find_byte(U8 bytes, uint8_t wanted) {
  return std::countr_zero(static_cast<uint32_t>(_mm256_movemask_epi8(as<I64>(bytes == wanted))));
}

template <int kBit>
inline size_t keep_flagged(U32 flags, U32 values, uint32_t* to) {
  const auto kept = static_cast<unsigned>(_mm256_movemask_ps(as<F32>(flags << (31 - kBit))));
  const I32 indices = widen_to_ints(kSetBits[kept].data());
  store(to, _mm256_permutevar8x32_epi32(as<I64>(values), as<I64>(indices)));
  return std::popcount(kept);
}

inline void stream(void* to, I64 value) { _mm256_stream_si256(static_cast<__m256i*>(to), value); }

inline I64 to_float16(F32 a, F32 b) {
  return _mm256_set_m128i(_mm256_cvtps_ph(b, _MM_FROUND_TO_NEAREST_INT),
                          _mm256_cvtps_ph(a, _MM_FROUND_TO_NEAREST_INT));
}

#elif HEADRACE_VECTOR_BYTES == 64

inline I64 in_order(I64 packed) {
  return _mm512_permutexvar_epi64(I64{0, 2, 4, 6, 1, 3, 5, 7}, packed);
}

inline U32 shift_in(uint32_t first, U32 values) {
  const U32 indices = {kInts, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14};
  return as<U32>(
      _mm512_permutex2var_epi32(as<I64>(values), as<I64>(indices), as<I64>(U32{} + first)));
}

inline I16 widen_to_shorts(const uint8_t* from) {
  return as<I16>(_mm512_cvtepu8_epi16(load<__m256i>(from)));
}

inline I32 widen_to_ints(const uint8_t* from) {
  return as<I32>(_mm512_cvtepu8_epi32(load<__m128i>(from)));
}

template <class Address>
inline U16 load_pieces(Address address) {
  return as<U16>(_mm512_inserti64x4(_mm512_castsi256_si512(load<__m256i>(address(0))),
                                    load<__m256i>(address(1)), 1));
}

inline U16 repeat_piece(const uint16_t* from) {
  return as<U16>(_mm512_broadcast_i64x4(load<__m256i>(from)));
}

inline Halves<U16> unzip_lanes(U16 a, U16 b) {
  const auto x = as<I64>(a);
  const auto y = as<I64>(b);
  return {as<U16>(_mm512_shuffle_i64x2(x, y, 0b10'00'10'00)),
          as<U16>(_mm512_shuffle_i64x2(x, y, 0b11'01'11'01))};
}

template <class V, class Address>
inline V load_lanes(Address address) {
  __m512i lanes = _mm512_broadcast_i32x4(load<__m128i>(address(0)));
  lanes = _mm512_inserti32x4(lanes, load<__m128i>(address(1)), 1);
  lanes = _mm512_inserti32x4(lanes, load<__m128i>(address(2)), 2);
  return as<V>(_mm512_inserti32x4(lanes, load<__m128i>(address(3)), 3));
}

inline int find_byte(U8 bytes, uint8_t wanted) {
  return std::countr_zero(uint64_t{_mm512_cmpeq_epi8_mask(as<I64>(bytes), as<I64>(U8{} + wanted))});
}

template <int kBit>
inline size_t keep_flagged(U32 flags, U32 values, uint32_t* to) {
  const uint16_t kept = _mm512_test_epi32_mask(as<I64>(flags), as<I64>(U32{} + (1U << kBit)));
  store(to, _mm512_mask_compress_epi32(as<I64>(values), kept, as<I64>(values)));
  return std::popcount(kept);
}

inline void stream(void* to, I64 value) { _mm512_stream_si512(static_cast<__m512i*>(to), value); }

inline I64 to_float16(F32 a, F32 b) {
  return _mm512_inserti64x4(_mm512_castsi256_si512(_mm512_cvtps_ph(a, _MM_FROUND_TO_NEAREST_INT)),
                            _mm512_cvtps_ph(b, _MM_FROUND_TO_NEAREST_INT), 1);
}

#endif

inline I16 interleave_high_halves(I32 a, I32 b) {
  const auto lowered = as<I64>(as<U32>(a) >> 16);
#if HEADRACE_VECTOR_BYTES == 32
  return as<I16>(_mm256_blend_epi16(lowered, as<I64>(b), 0b1010'1010));
#else
  return as<I16>(lowered | as<I64>(b & ~0xFFFF));
#endif
}

inline U8 narrow(I16 a, I16 b) { return as<U8>(in_order(as<I64>(pack(a, b)))); }

inline I16 narrow(I32 a, I32 b) { return as<I16>(in_order(as<I64>(pack(a, b)))); }

}  // namespace headrace::HEADRACE_ISA
