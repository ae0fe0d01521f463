// The vertical pass of kernels/reduce.h. plan/stretches.h defines stretches, sweeps and gains.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>

#include "core/memory.h"
#include "kernels/lookahead.h"
#include "kernels/rows.h"
#include "kernels/simd.h"
#include "plan/stretches.h"

namespace headrace::HEADRACE_ISA {

class VerticalSums {
 public:
  static constexpr int kRowsKept = kLanes;

  // The source must outlive the rows. Returns the Lookahead that prefetches it.
  Lookahead open(const Axis& vertical, Size source_size, int channels, RowSource& source);
  // The n-th row that is made is output order()[n].
  Span order() const { return stretches_.order(); }
  uint16_t gain(int n) const { return stretches_.gain(n); }
  // Makes the next row, which has kRowSlack bytes of slack on both sides. Rows come in groups of
  // kRowsKept, which stay valid until the next group begins.
  const uint16_t* next(Lookahead& lookahead);

  // A row holds interleaved pixels if the source does, and otherwise its channels end to end.
  int pixel_stride() const { return packed_ ? static_cast<int>(packed_->pixel_stride) : 1; }
  size_t channel_stride() const { return channel_stride_; }

 private:
  // Room for the rows that are kept or made together, and for the one still being summed.
  static constexpr int kRingRows = std::max(kRowsKept, 2) + 1;

  uint16_t* sums(int stretch) const;
  void add_stretch(Lookahead& lookahead);
  void add_sweeps(std::span<const Sweep> sweeps, int opened, Lookahead& lookahead);
  bool has_slack(const PackedRows& rows, int top, int bottom) const;
  void copy_rows(int top, int bottom);

  Stretches stretches_;
  int stretch_ = 0;  // the next one
  int rows_given_ = 0;
  RowSource* source_ = nullptr;
  std::optional<PackedRows> packed_;
  int width_ = 0;
  int channels_ = 0;
  size_t channel_stride_ = 0;
  size_t length_ = 0;  // of a row
  size_t skew_ = 0;    // reading starts this much early, so that strips are cache lines
  ptrdiff_t copy_stride_ = 0;
  Scratch<uint8_t> copies_;  // rows that can't be read in the source's own memory
  size_t sums_stride_ = 0;
  Scratch<uint16_t> sums_;
};

}  // namespace headrace::HEADRACE_ISA
