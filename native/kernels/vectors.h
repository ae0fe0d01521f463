// The vector types of one instruction set, and the few operations that C++'s operators lack.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#else
#error "Headrace needs an x86-64 or an AArch64 processor"
#endif

#if HEADRACE_VECTOR_BYTES == 64
#define HEADRACE_X86(name) _mm512_##name
#elif HEADRACE_VECTOR_BYTES == 32
#define HEADRACE_X86(name) _mm256_##name
#elif defined(__x86_64__)
#define HEADRACE_X86(name) _mm_##name
#endif

namespace headrace::HEADRACE_ISA {

constexpr int kVectorBytes = HEADRACE_VECTOR_BYTES;
constexpr int kLaneBytes = 16;
constexpr int kLanes = kVectorBytes / kLaneBytes;
constexpr int kShorts = kVectorBytes / 2;  // 16-bit values in a vector
constexpr int kInts = kVectorBytes / 4;
// A "piece" is two lanes, or one if the vector has only one.
constexpr int kPieceLanes = std::min(kLanes, 2);
constexpr int kPieces = kLanes / kPieceLanes;

using U8 [[gnu::vector_size(kVectorBytes)]] = uint8_t;
using I16 [[gnu::vector_size(kVectorBytes)]] = int16_t;
using U16 [[gnu::vector_size(kVectorBytes)]] = uint16_t;
using I32 [[gnu::vector_size(kVectorBytes)]] = int32_t;
using U32 [[gnu::vector_size(kVectorBytes)]] = uint32_t;
using I64 [[gnu::vector_size(kVectorBytes)]] = long long;
using F32 [[gnu::vector_size(kVectorBytes)]] = float;
using Lane [[gnu::vector_size(kLaneBytes)]] = int16_t;

template <class To, class From>
inline To as(From value) {
  return std::bit_cast<To>(value);
}

template <class V>
inline V load(const void* from) {
  V value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <class V>
inline void store(void* to, V value) {
  std::memcpy(to, &value, sizeof value);
}

template <class V>
inline V smaller(V a, V b) {
  return a < b ? a : b;
}

template <class V>
inline V larger(V a, V b) {
  return a > b ? a : b;
}

inline I16 shorts(int value) { return I16{} + static_cast<int16_t>(value); }

// a, b, a, b, ...
inline I16 pairs(int a, int b) {
  return as<I16>(U32{} + (static_cast<uint16_t>(a) | static_cast<uint32_t>(b) << 16));
}

template <class V>
struct Halves {
  V low;
  V high;
};

// Interleaves the elements of two vectors, taken as `kBytes` wide.
template <int kBytes, class V>
inline Halves<V> zip(V a, V b);

// Transposes the square of values that these vectors hold in each lane. Zipping row n with row n +
// kSide / 2 rotates the bits of a value's (row, column) by one; enough rounds swap the two.
template <class V, size_t kSide>
[[gnu::always_inline]] inline std::array<V, kSide> transposed(std::array<V, kSide> tile) {
  constexpr int kRounds = std::countr_zero(kSide);
#pragma GCC unroll 4
  for (int round = 0; round < kRounds; ++round) {
    std::array<V, kSide> next;
#pragma GCC unroll 8
    for (size_t n = 0; n < kSide / 2; ++n) {
      const auto zipped = zip<kLaneBytes / kSide>(tile[n], tile[n + kSide / 2]);
      next[2 * n] = zipped.low;
      next[2 * n + 1] = zipped.high;
    }
    tile = next;
  }
  return tile;
}

// a[0] * b[0] + a[1] * b[1], and so on.
inline I32 dot_pairs(I16 a, I16 b);

// (a * b + 2^14) >> 15
inline I16 multiply_fraction(I16 a, I16 b);

// (a * b) >> 16
inline U16 multiply_high(U16 a, U16 b);

// max(a - b, 0)
inline U8 excess(U8 a, U8 b);

// (a + b + 1) / 2
inline U8 rounded_mean(U8 a, U8 b);

// `first`, and then all values but the last.
inline U32 shift_in(uint32_t first, U32 values);

// Each lane takes a's lane, then b's, saturated to the narrower type.
inline I16 pack(I32 a, I32 b);
inline U8 pack(I16 a, I16 b);

// All of a, then all of b, saturated.
inline I16 narrow(I32 a, I32 b);
inline U8 narrow(I16 a, I16 b);

// These load as many bytes as the result has elements.
inline I16 widen_to_shorts(const uint8_t* from);
inline I32 widen_to_ints(const uint8_t* from);

// 8 signed bytes as 16-bit values.
inline Lane widen_to_lane(const void* from);

// Lane n comes from address(n).
template <class V, class Address>
inline V load_lanes(Address address);

// Piece n comes from address(n).
template <class Address>
inline U16 load_pieces(Address address);

// Every piece comes from this address.
inline U16 repeat_piece(const uint16_t* from);

#if HEADRACE_VECTOR_BYTES <= 32
template <class Address>
inline U16 load_pieces(Address address) {
  return load<U16>(address(0));
}
#endif

#if HEADRACE_VECTOR_BYTES == 16
template <class V, class Address>
inline V load_lanes(Address address) {
  return load<V>(address(0));
}

inline U16 repeat_piece(const uint16_t* from) { return load<U16>(from); }
#else
// The first lanes of a's pieces and then of b's; and likewise their second lanes.
inline Halves<U16> unzip_lanes(U16 a, U16 b);

// Shifts each lane's values by kCount elements towards its start, and fills with zeros.
template <int kCount>
inline U16 drop_shorts(U16 values);
#endif

// Lane n goes to address(n).
template <class Address>
inline void store_lanes(U8 bytes, Address address) {
  const auto halves = as<I64>(bytes);
  using LaneHalves [[gnu::vector_size(kLaneBytes)]] = long long;
#pragma GCC unroll 4
  for (size_t lane = 0; lane < kLanes; ++lane) {
    store(address(lane), LaneHalves{halves[2 * lane], halves[2 * lane + 1]});
  }
}

// The first half of lane n goes to address(n).
template <class Address>
inline void store_half_lanes(U8 bytes, Address address) {
#pragma GCC unroll 4
  for (size_t lane = 0; lane < kLanes; ++lane) store(address(lane), as<I64>(bytes)[2 * lane]);
}

// Forces the value to be computed here. Compilers would put that off until after a branch, and keep
// all its inputs meanwhile, which the registers have no room for.
inline U16 finished(U16 value) {
#if defined(__x86_64__) && (HEADRACE_VECTOR_BYTES < 64 || !defined(HEADRACE_EMULATE_AVX512))
  asm volatile("" : "+v"(value));
#endif
  return value;
}

// Picks bytes within each lane. An index from 128 up gives 0. SSE2 lacks this: see kCanShuffle.
U8 shuffle(U8 bytes, U8 indices);

// The index of the first byte that is `wanted`, or kVectorBytes.
inline int find_byte(U8 bytes, uint8_t wanted);

// Writes the values whose flags have bit `kBit` set, and returns how many. It may write anything to
// the rest of the kInts elements at `to`.
template <int kBit>
inline size_t keep_flagged(U32 flags, U32 values, uint32_t* to);

#if HEADRACE_VECTOR_BYTES == 16
template <int kBit>
inline size_t keep_flagged(U32 flags, U32 values, uint32_t* to) {
  using Scalars = std::array<uint32_t, kInts>;
  size_t kept = 0;
  for (size_t n = 0; n < kInts; ++n) {
    to[kept] = as<Scalars>(values)[n];
    kept += as<Scalars>(flags)[n] >> kBit & 1;
  }
  return kept;
}
#endif

// Stores to an aligned address without filling the cache. Call finish_streaming() afterwards.
inline void stream(void* to, I64 value);
inline void finish_streaming();

// Rounds to float16: all of a, then all of b. The portable instruction set lacks it.
I64 to_float16(F32 a, F32 b);

// The high 16 bits of a[0], b[0], a[1], b[1], and so on.
inline I16 interleave_high_halves(I32 a, I32 b);

// The high 16 bits of each value: all of a, then all of b.
inline I64 high_halves(I32 a, I32 b) { return as<I64>(narrow(a >> 16, b >> 16)); }

}  // namespace headrace::HEADRACE_ISA
