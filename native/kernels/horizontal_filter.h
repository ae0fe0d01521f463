// The horizontal pass of a resize: rows of bytes to rows of levels with 7 fractional bits.
#pragma once

#include <cstdint>

#include "core/memory.h"
#include "kernels/rows.h"
#include "kernels/simd.h"
#include "plan/axis.h"

namespace headrace::HEADRACE_ISA {

class HorizontalFilter {
 public:
  // With whole levels between the two passes, bilinear results would stray 2 levels from Pillow's.
  static constexpr int kFractionBits = 7;

  // `overshoots` says that some weights are negative, so that results need clipping.
  void prepare(const Taps& taps, int source_width, bool overshoots);
  // Writes each channel in whole vectors, `stride` values after the one before.
  void apply(const Row& row, int channels, int16_t* out, size_t stride) const;

 private:
  static constexpr int kMostPairs = 4;

  bool prepare_shuffles(const Taps& taps);
  void prepare_dots(const Taps& taps, int source_width);
  template <int kPairs, int kChannels>
  void apply_shuffles(const uint8_t* const* row, int16_t* out, size_t stride) const;
  void apply_dots(const uint8_t* row, int16_t* out) const;
  I16 finish(I32 first_quads, I32 second_quads) const;

  int groups_ = 0;  // groups of kShorts outputs
  int pairs_ = 0;   // pairs of taps in the shuffling form; 0 in the dot-product form
  int octets_ = 0;  // sets of 8 taps in the dot-product form
  int shift_ = 0;
  bool overshoots_ = false;
  Scratch<int32_t> offsets_;
  Scratch<int16_t> vectors_;
};

}  // namespace headrace::HEADRACE_ISA
