// Bilinear resizing for images that lose most of their rows: vertically first, then horizontally.
//
// The vertical pass needs no shuffles and works in any channel layout, so an array is read without
// a copy. Only the few rows that remain are filtered horizontally. The passes alternate every few
// rows, so the sums stay in the cache and the source comes from memory at an even pace.
#pragma once

#include <cstdint>

#include "core/memory.h"
#include "kernels/horizontal_sums.h"
#include "kernels/rows.h"
#include "kernels/simd.h"
#include "kernels/vertical_sums.h"
#include "plan/geometry.h"

namespace headrace::HEADRACE_ISA {

class Reducer {
 public:
  // Only the scales decide, so that a later crop changes no pixel.
  static bool suits(const Pass& pass);
  void run(const Pass& pass, Size source_size, int channels, RowSource& source, RowSink& sink);

 private:
  VerticalSums vertical_;
  HorizontalSums horizontal_;
  Scratch<uint8_t> out_;
};

}  // namespace headrace::HEADRACE_ISA
