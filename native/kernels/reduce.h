// Bilinear resizing for images that lose most of their rows: down first, then across.
//
// Going down needs no shuffles and doesn't mind how a row's channels lie, so an array is read once,
// in order and where it is. Only the few rows that are left are filtered across. They are transposed
// a band at a time, which makes that the same sum of whole vectors.
#pragma once

#include <cstdint>
#include <optional>

#include "core/memory.h"
#include "kernels/rows.h"
#include "kernels/simd.h"
#include "plan/geometry.h"

namespace headrace::HEADRACE_LEVEL {

class Reducer {
 public:
  // Only the scales decide, so that a later crop changes no pixel.
  static bool suits(const Pass& pass);
  void run(const Pass& pass, Size source_size, int channels, RowSource& source, RowSink& sink);

 private:
  // A band, and the rows after it that have been begun.
  static constexpr int kRingRows = kShorts + 4;

  int16_t* sums(int n) const { return sums_.data() + n % kRingRows * stride_; }
  void add_row(RowSource& source, int y, int first, int end);
  void finish_band(int first, int count, RowSink& sink);
  void transpose_band(int first);
  I16 filter_columns(int x, int channel) const;

  Taps down_;
  Taps across_;
  Span order_;  // of the output's rows, such that source rows are read top to bottom
  int source_width_ = 0;
  int channels_ = 0;
  std::optional<PackedRows> packed_;
  // Where a value lies in a row of sums, and how far apart those rows are.
  size_t pixel_step_ = 0;
  size_t channel_step_ = 0;
  size_t stride_ = 0;
  Scratch<int16_t> sums_;
  Scratch<int16_t> columns_;
  Scratch<uint8_t> out_;
};

}  // namespace headrace::HEADRACE_LEVEL
