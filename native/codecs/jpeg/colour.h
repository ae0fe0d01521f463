// libjpeg's "fancy" chroma upsampling and its colour conversion, a row at a time.
#pragma once

#include <cstdint>

#include "core/memory.h"
#include "kernels/rows.h"
#include "kernels/simd.h"

namespace headrace::HEADRACE_ISA {

class Upsampler {
 public:
  // Makes 2 * count values from the nearer and the farther of two chroma rows, repeating the first
  // and last sample at the edges. `far` is null if only the width was halved.
  void double_row(const uint8_t* near, const uint8_t* far, int count, uint8_t* out);

 private:
  Scratch<int16_t> sums_;
};

// Makes a row from the nearer and the farther of two, where only the height was halved.
void blend_rows(const uint8_t* near, const uint8_t* far, bool far_is_above, int count,
                uint8_t* out);

// Makes `factor` values of each sample, as libjpeg does where it has no better way.
void repeat_samples(const uint8_t* samples, int factor, int count, uint8_t* out);

void ycbcr_to_rgb(const Row& ycbcr, int width, const RowBuffer& rgb);

}  // namespace headrace::HEADRACE_ISA
