// One component's samples, decoded a band of blocks at a time as its rows are asked for.
#pragma once

#include <array>
#include <cstdint>

#include "codecs/jpeg/block_source.h"
#include "codecs/jpeg/colour.h"
#include "codecs/jpeg/idct.h"
#include "codecs/jpeg/reduced_idct.h"
#include "core/memory.h"

namespace headrace::HEADRACE_ISA {

// A band's rows of blocks lie end to end in one strip, as many lines high as a block, so that the
// inverse DCT can fill whole vectors. Upsampling reads across the edge of a band, so the last two
// strips are kept.
class Plane final : private BlockSink {
 public:
  // `source` and `stopwatch` must outlive the calls of pixels().
  void open(BlockSource& source, int component, const jpeg::Quantizers& quantizers,
            const jpeg::ComponentCover& cover, Stopwatch& stopwatch);
  // The image's row `y` at full resolution, from column `x` on. Throws Declined.
  const uint8_t* pixels(int y, int x) {
    return cover_.upsampling == Size{1, 1} ? samples(y) + (x - left_) : upsampled(y, x);
  }

 private:
  // A row of samples, from the first decoded column on.
  const uint8_t* samples(int y) {
    const int row = (y >> height_bits_) - cover_.blocks.top;
    if (row != recent_row_) seek(row);
    return recent_line_ + (y & (cover_.block_size.height - 1)) * line_stride_;
  }
  const uint8_t* upsampled(int y, int x);
  void seek(int row);
  void put(Coefficients& group) override;

  BlockSource* source_ = nullptr;
  Stopwatch* stopwatch_ = nullptr;
  int component_ = 0;
  jpeg::ComponentCover cover_;
  int left_ = 0;         // the first decoded column of samples
  int height_bits_ = 0;  // of a block's height, which is a power of two
  bool is_reduced_ = false;
  InverseDct idct_;
  ReducedDct reduced_idct_;

  Scratch<uint8_t> strips_;
  size_t line_stride_ = 0;
  uint8_t* next_group_ = nullptr;  // in the strip that is being filled
  std::array<int, 2> bands_{};     // which band each strip holds
  int band_rows_ = 0;              // rows of blocks in a band
  int recent_row_ = 0;             // the row of blocks that starts at recent_line_
  const uint8_t* recent_line_ = nullptr;

  Upsampler upsampler_;
  RowBuffer upsampled_;
};

}  // namespace headrace::HEADRACE_ISA
