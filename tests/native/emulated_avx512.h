// Goes before each file of the avx512 level, so that processors with only AVX2 can check it. SIMDe
// has most of the instructions, and the rest are here.
#pragma once

#include <immintrin.h>

#include <array>
#include <bit>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <functional>

// Inlined, the emulation takes several times as long to compile.
#define SIMDE_NO_INLINE
#define SIMDE_X86_AVX512F_ENABLE_NATIVE_ALIASES
#define SIMDE_X86_AVX512BW_ENABLE_NATIVE_ALIASES
#define SIMDE_X86_AVX512VBMI_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

namespace headrace::testing::emulated {

// The vector whose n-th element is `make` of each operand's n-th.
template <class Result, class To, class From, class Make, class... Operands>
Result map(Make make, Operands... operands) {
  std::array<To, sizeof(Result) / sizeof(To)> out;
  [&](const auto&... in) {
    for (size_t n = 0; n < out.size(); ++n) out[n] = static_cast<To>(make(in[n]...));
  }(std::bit_cast<std::array<From, sizeof(Result) / sizeof(To)>>(operands)...);
  return std::bit_cast<Result>(out);
}

template <class Test>
uint32_t mask_of_shorts(Test test, __m512i a, __m512i b) {
  const auto truths = map<std::array<bool, 32>, bool, int16_t>(test, a, b);
  uint32_t mask = 0;
  for (size_t n = 0; n < truths.size(); ++n) mask |= uint32_t{truths[n]} << n;
  return mask;
}

template <class T>
__m512i shift_pairs_left(__m512i high, __m512i low, __m512i counts) {
  constexpr int kBits = 8 * sizeof(T);
  const auto shift = [](uint64_t a, T b, T n) { return (a << kBits | b) << n % kBits >> kBits; };
  return map<__m512i, T, T>(shift, high, low, counts);
}

inline __m512i multiply_high(__m512i a, __m512i b) {
  return map<__m512i, uint16_t, uint16_t>([](uint32_t x, uint32_t y) { return x * y >> 16; }, a, b);
}

// SIMDe 0.7's shifts by 64, which UBSan reports.
inline __m512i multishift(__m512i places, __m512i words) {
  const auto pick = [](uint64_t eight_places, uint64_t word) {
    uint64_t bytes = 0;
    for (int bit = 0; bit < 64; bit += 8) {
      bytes |= (std::rotr(word, static_cast<int>(eight_places >> bit & 63)) & 0xFF) << bit;
    }
    return bytes;
  };
  return map<__m512i, uint64_t, uint64_t>(pick, places, words);
}

inline __m512i compress_bytes(__m512i old, uint64_t mask, __m512i bytes) {
  using Bytes = std::array<uint8_t, 64>;
  const auto in = std::bit_cast<Bytes>(bytes);
  auto out = std::bit_cast<Bytes>(old);
  for (size_t n = 0; mask != 0; mask &= mask - 1) out[n++] = in[std::countr_zero(mask)];
  return std::bit_cast<__m512i>(out);
}

inline __m512i shift_lanes_right(__m512i lanes, int bytes) {
  return map<__m512i, __uint128_t, __uint128_t>([=](auto lane) { return lane >> 8 * bytes; },
                                                lanes);
}

inline __m512i pick_lanes(__m512i a, __m512i b, int picks) {
  using Lanes = std::array<std::array<uint8_t, 16>, 4>;
  Lanes out;
  for (int n = 0; n < 4; ++n) out[n] = std::bit_cast<Lanes>(n < 2 ? a : b)[picks >> 2 * n & 3];
  return std::bit_cast<__m512i>(out);
}

inline __m512 to_floats_towards_zero(__m512i values) {
  const auto cut = [](uint32_t value) { return value & ~(0xFFU >> std::countl_zero(value | 1)); };
  return map<__m512, float, uint32_t>(cut, values);
}

inline __m256i to_float16(__m512 values) {
  return map<__m256i, uint16_t, float>(
      [](float value) { return _mm_cvtsi128_si32(_mm_cvtps_ph(_mm_set_ss(value), 0)); }, values);
}

inline void stream(__m512i* to, __m512i value) {
  if (reinterpret_cast<uintptr_t>(to) % sizeof value != 0) std::abort();
  std::memcpy(to, &value, sizeof value);
}

}  // namespace headrace::testing::emulated

// SIMDe 0.7's own aliases for these are missing or don't take our arguments.
#undef _mm512_mask_compress_epi32
#undef _mm512_madd_epi16
#undef _mm512_permutexvar_epi64
#define _mm512_madd_epi16 simde_mm512_madd_epi16
#define _mm512_mask_compress_epi32 simde_mm512_mask_compress_epi32
#define _mm512_permutexvar_epi64 simde_mm512_permutexvar_epi64

#undef _mm512_bsrli_epi128
#undef _mm512_cmpeq_epi16_mask
#undef _mm512_cmplt_epi16_mask
#undef _mm512_cvt_roundepu32_ps
#undef _mm512_cvtps_ph
#undef _mm512_mask_multishift_epi64_epi8
#undef _mm512_multishift_epi64_epi8
#undef _mm512_shuffle_i64x2
#define _mm512_bsrli_epi128 testing::emulated::shift_lanes_right
#define _mm512_cmpeq_epi16_mask(a, b) testing::emulated::mask_of_shorts(std::equal_to(), a, b)
#define _mm512_cmplt_epi16_mask(a, b) testing::emulated::mask_of_shorts(std::less(), a, b)
#define _mm512_cvt_roundepu32_ps(a, rounding) testing::emulated::to_floats_towards_zero(a)
#define _mm512_cvtepu8_epi16(a) \
  testing::emulated::map<__m512i, int16_t, uint8_t>(std::identity(), a)
#define _mm512_cvtepu8_epi32(a) \
  testing::emulated::map<__m512i, int32_t, uint8_t>(std::identity(), a)
#define _mm512_cvtps_ph(a, rounding) testing::emulated::to_float16(a)
#define _mm512_mask_compress_epi8 testing::emulated::compress_bytes
#define _mm512_mask_multishift_epi64_epi8(old, mask, a, b) \
  _mm512_mask_mov_epi8(old, mask, testing::emulated::multishift(a, b))
#define _mm512_mask_sub_epi16(old, mask, a, b) \
  _mm512_mask_mov_epi16(old, mask, _mm512_sub_epi16(a, b))
#define _mm512_mask_testn_epi16_mask(mask, a, b) ((mask) & ~_mm512_test_epi16_mask(a, b))
#define _mm512_mulhi_epu16 testing::emulated::multiply_high
#define _mm512_multishift_epi64_epi8 testing::emulated::multishift
#define _mm512_shldv_epi16 testing::emulated::shift_pairs_left<uint16_t>
#define _mm512_shldv_epi32 testing::emulated::shift_pairs_left<uint32_t>
#define _mm512_shuffle_i64x2 testing::emulated::pick_lanes
#define _mm512_stream_si512 testing::emulated::stream
