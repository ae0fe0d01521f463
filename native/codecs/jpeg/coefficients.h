// The form in which decoded blocks reach the inverse DCT.
#pragma once

#include <array>

#include "codecs/jpeg/header.h"
#include "kernels/simd.h"

namespace headrace::HEADRACE_ISA {

// Of kShorts blocks: one coefficient a vector, row after row.
using Coefficients = std::array<I16, jpeg::kBlockValues>;

// The block that an element of a lane stands for. In this order, pixels end up in whole vectors.
constexpr int block_of(int lane, int element) {
  return element / 2 * 2 * kLanes + 2 * lane + element % 2;
}

// Where each coefficient of the zigzag order stands in a row-major block.
constexpr auto kRowMajorPlace = [] {
  std::array<int, jpeg::kBlockValues> places{};
  int place = 0;
  for (int diagonal = 0; diagonal < 15; ++diagonal) {
    for (int step = 0; step <= diagonal; ++step) {
      const int row = diagonal % 2 == 1 ? step : diagonal - step;
      const int column = diagonal - row;
      if (row < 8 && column < 8) places[place++] = row * 8 + column;
    }
  }
  return places;
}();

}  // namespace headrace::HEADRACE_ISA
