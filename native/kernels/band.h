// The pass down of kernels/reduce.h, for as many rows as a vector has 16-bit values.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "core/memory.h"
#include "kernels/rows.h"
#include "kernels/simd.h"
#include "plan/axis.h"

namespace headrace::HEADRACE_LEVEL {

// Two copies of a weight are the cheapest form to spread over a vector.
inline uint32_t doubled(int value) { return static_cast<uint16_t>(value) * 0x10001U; }
inline U16 spread(uint32_t doubled) { return as<U16>(U32{} + doubled); }

using Tile = std::array<U16, 8>;

class Band {
 public:
  static constexpr int kRows = kShorts;
  // Rounding a weight, and then a term, costs at most 1/512 of a level each. With this many terms
  // in each direction, that is half of what Pillow's own rounding leaves us.
  static constexpr int kMostTaps = 32;

  // The taps are bilinear and shrink by 2 or more. They and the source must outlive the bands.
  void open(const Taps& taps, Size source_size, int channels, RowSource& source);
  // Source rows are read top to bottom, whichever way the image is flipped. This is the order in
  // which that makes the output's rows.
  Span order() const { return order_; }
  // Makes `count` rows from the `top`-th in that order. Each band follows on the one before.
  void fill(int top, int count);

  // A row is packed pixels, or else its channels end to end.
  bool packed() const { return packed_.has_value(); }
  size_t pixel_step() const { return pixel_step_; }
  size_t column(int pixel, int channel) const {
    return pixel * pixel_step_ + channel * channel_step_;
  }
  // Each column from `first`, a multiple of 8, to before `end` becomes a vector. If the band is
  // short, its other rows hold anything.
  void transpose(size_t first, size_t end, uint16_t* columns) const;

 private:
  class Stretches;

  int window_start(int n) const;
  std::span<const int16_t> window(int n) const;
  Stretches stretches(int first, int count) const;
  void finish_rows(int first, int count);

  const Taps* taps_ = nullptr;
  RowSource* source_ = nullptr;
  std::optional<PackedRows> packed_;
  Size source_size_;
  int channels_ = 0;
  Span order_;
  size_t pixel_step_ = 0;
  size_t channel_step_ = 0;
  size_t length_ = 0;    // of a row
  size_t in_place_ = 0;  // how much of it is read where it lies
  ptrdiff_t copy_stride_ = 0;
  Scratch<uint8_t> copies_;  // of the rest
  Scratch<uint16_t> strips_;
};

}  // namespace headrace::HEADRACE_LEVEL
