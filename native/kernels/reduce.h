// Bilinear resizing for images that lose most of their rows: down first, then across.
//
// Going down needs no shuffles and doesn't mind how a row's channels lie, so an array is read where
// it is. Only the few rows that are left are filtered across. The two passes take turns every few
// rows, so the sums stay in the cache and the source can come from memory at an even pace.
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
