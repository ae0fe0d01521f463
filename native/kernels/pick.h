// Passes in which each output pixel is one source pixel: crops, flips, padding, nearest resizing.
#pragma once

#include <vector>

#include "kernels/rows.h"
#include "kernels/simd.h"
#include "plan/geometry.h"

namespace headrace::HEADRACE_ISA {

class Picker {
 public:
  void run(const Pass& pass, int channels, RowSource& source, RowSink& sink);

 private:
  // The longest stretch of outputs whose source columns are adjacent, and where those lie.
  struct Stretch {
    int first = 0;
    Span source;
  };

  Stretch longest_stretch() const;
  void pick_row(const uint8_t* from, Stretch stretch, uint8_t fill, uint8_t* to) const;

  std::vector<int> rows_;
  std::vector<int> columns_;
  RowBuffer out_;
};

}  // namespace headrace::HEADRACE_ISA
