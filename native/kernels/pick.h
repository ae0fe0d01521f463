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
  // A run of outputs, from `first` on, that come from the adjacent columns of `source`.
  struct Run {
    int first = 0;
    Span source;
  };

  Run longest_run() const;
  // Returns whether each lane of outputs has its source within one lane, as in an enlargement.
  bool find_shuffles();
  void shuffle_row(const uint8_t* from, uint8_t* to) const;
  void pick_row(const uint8_t* from, Run longest, uint8_t fill, uint8_t* to) const;

  std::vector<int> rows_;
  std::vector<int> columns_;
  std::vector<int> lane_starts_;
  std::vector<uint8_t> shuffles_;
  RowBuffer out_;
};

}  // namespace headrace::HEADRACE_ISA
