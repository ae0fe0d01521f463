// Antialiased resizing: horizontally into a ring of recent rows, then vertically.
#pragma once

#include <cstdint>

#include "core/memory.h"
#include "kernels/horizontal_filter.h"
#include "kernels/rows.h"
#include "plan/geometry.h"

namespace headrace::HEADRACE_ISA {

class Resampler {
 public:
  void run(const Pass& pass, Size source_size, int channels, RowSource& source, RowSink& sink);

  // One filtered row, and its weight in an output row.
  struct Term {
    const int16_t* levels;
    int16_t weight;
  };

 private:
  Taps horizontal_taps_;
  Taps vertical_;
  HorizontalFilter horizontal_;
  Scratch<int16_t> ring_;
  Scratch<Term> terms_;
  Scratch<uint8_t> out_;
};

}  // namespace headrace::HEADRACE_ISA
