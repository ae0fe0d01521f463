// The pass down of kernels/reduce.h, for as many rows as a vector has 16-bit values.
#pragma once

#include <cstdint>
#include <optional>

#include "core/memory.h"
#include "kernels/rows.h"
#include "kernels/simd.h"
#include "kernels/stretches.h"

namespace headrace::HEADRACE_LEVEL {

using Tile = std::array<U16, 8>;

class Band {
 public:
  static constexpr int kRows = kShorts;

  // The stretches and the source must outlive the bands.
  void open(const Stretches& down, Size source_size, int channels, RowSource& source);
  // Makes `count` rows from the `top`-th in the stretches' order. Each band follows on the one
  // before.
  void fill(int top, int count);

  // A row is packed pixels, or else its channels end to end.
  bool packed() const { return packed_.has_value(); }
  size_t pixel_step() const { return pixel_step_; }
  size_t channel_step() const { return channel_step_; }
  // A vector for each column from `first` to before `end`, which span a window at most. Calls go
  // from left to right. If the band is short, its other rows hold anything.
  const uint16_t* columns(size_t first, size_t end) {
    if (end > held_end_) [[unlikely]]
      transpose(first, end);
    return columns_.data() + (first - held_first_) * kShorts;
  }

 private:
  void sweep(int first, int end);
  void transpose(size_t first, size_t end);

  const Stretches* down_ = nullptr;
  RowSource* source_ = nullptr;
  std::optional<PackedRows> packed_;
  Size source_size_;
  int channels_ = 0;
  size_t pixel_step_ = 0;
  size_t channel_step_ = 0;
  size_t length_ = 0;    // of a row
  size_t in_place_ = 0;  // how much of it is read where it lies
  ptrdiff_t copy_stride_ = 0;
  Scratch<uint8_t> copies_;  // of the rest
  Scratch<uint16_t> strips_;
  Scratch<uint16_t> columns_;
  size_t held_first_ = 0;  // which columns those are
  size_t held_end_ = 0;
};

}  // namespace headrace::HEADRACE_LEVEL
