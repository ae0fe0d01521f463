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

}  // namespace headrace::HEADRACE_ISA
