// Bilinear resizing for images that lose most of their rows: down first, then across.
//
// Going down needs no shuffles and doesn't mind how a row's channels lie, so an array is read where
// it is. Only the few rows that are left are filtered across. They are transposed a band at a time,
// which makes that the same sum of whole vectors.
#pragma once

#include <cstdint>

#include "core/memory.h"
#include "kernels/band.h"
#include "kernels/rows.h"
#include "kernels/simd.h"
#include "kernels/stretches.h"
#include "plan/geometry.h"

namespace headrace::HEADRACE_LEVEL {

class Reducer {
 public:
  // Only the scales decide, so that a later crop changes no pixel.
  static bool suits(const Pass& pass);
  void run(const Pass& pass, Size source_size, int channels, RowSource& source, RowSink& sink);

 private:
  template <int kChannels>
  void filter_across(int channel);
  uint8_t* out_line(size_t row, int channel) const {
    return out_.data() + (row * channels_ + channel) * out_stride_;
  }

  Stretches down_;
  Stretches across_;
  int channels_ = 0;
  size_t out_stride_ = 0;
  Band band_;
  Scratch<uint8_t> out_;
};

}  // namespace headrace::HEADRACE_LEVEL
