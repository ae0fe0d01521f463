// The form in which decoded blocks reach the inverse DCT.
#pragma once

#include <array>

#include "codecs/jpeg/header.h"
#include "kernels/simd.h"

namespace headrace::HEADRACE_ISA {

// The coefficients of kShorts blocks, in row-major order. A vector has one from every block.
using Coefficients = std::array<I16, jpeg::kBlockValues>;

// The block that an element of a lane holds. This order makes the output pixels fill whole vectors.
constexpr int block_of(int lane, int element) {
  return element / 2 * 2 * kLanes + 2 * lane + element % 2;
}

// The row-major index of each coefficient of the zigzag order.
constexpr auto kRowMajorIndex = [] {
  std::array<int, jpeg::kBlockValues> indices{};
  int k = 0;
  for (int diagonal = 0; diagonal < 15; ++diagonal) {
    for (int n = 0; n <= diagonal; ++n) {
      const int row = diagonal % 2 == 1 ? n : diagonal - n;
      const int column = diagonal - row;
      if (row < 8 && column < 8) indices[k++] = row * 8 + column;
    }
  }
  return indices;
}();

// Coefficients `first` to `first + 7` of kShorts blocks, one coefficient a vector.
template <int kStride>
[[gnu::always_inline]] inline std::array<I16, 8> load_transposed(const int16_t* blocks, int first) {
  const auto row = [&](int element) {
    return load_lanes<I16>(
        [&](int lane) { return blocks + ptrdiff_t{kStride} * block_of(lane, element) + first; });
  };
  const auto a = zip<2>(row(0), row(1));
  const auto b = zip<2>(row(2), row(3));
  const auto c = zip<2>(row(4), row(5));
  const auto d = zip<2>(row(6), row(7));
  const auto upper0 = zip<4>(a.low, b.low);
  const auto upper1 = zip<4>(a.high, b.high);
  const auto lower0 = zip<4>(c.low, d.low);
  const auto lower1 = zip<4>(c.high, d.high);
  const auto [k0, k1] = zip<8>(upper0.low, lower0.low);
  const auto [k2, k3] = zip<8>(upper0.high, lower0.high);
  const auto [k4, k5] = zip<8>(upper1.low, lower1.low);
  const auto [k6, k7] = zip<8>(upper1.high, lower1.high);
  return {k0, k1, k2, k3, k4, k5, k6, k7};
}

// Gathers the first `wanted` coefficients of kShorts blocks in zigzag order, kStride values apart.
template <int kStride>
inline void transpose_blocks(const int16_t* blocks, int wanted, Coefficients& group) {
#pragma GCC unroll 8
  for (int first = 0; first < jpeg::kBlockValues; first += 8) {
    if (first >= wanted) return;
    const auto eight = load_transposed<kStride>(blocks, first);
#pragma GCC unroll 8
    for (int n = 0; n < 8; ++n) group[kRowMajorIndex[first + n]] = eight[n];
  }
}

}  // namespace headrace::HEADRACE_ISA
