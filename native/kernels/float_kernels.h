// The kernels for images of floats. Each fills `out`, which is a whole FloatBuffer's.
//
// Note [No-data values]: NaN and infinities mark missing data, and must reach only the outputs that
// really depend on them. So no kernel multiplies a value by a weight of zero.
#pragma once

#include <cstdint>
#include <span>

#include "kernels/effects.h"
#include "kernels/float_image.h"
#include "plan/axis.h"
#include "plan/effects.h"

namespace headrace::HEADRACE_ISA {

// kernels/float_input.cpp
void read_floats(const Pixels& pixels, int frame, Rect region, const FloatImage& out);
// Fills row `y` from pixels of `samples` 16-bit values each.
void split_big_endian(const uint8_t* from, int samples, const FloatImage& out, int y);
void transpose(const FloatImage& image, const FloatImage& out);

// kernels/float_filter.cpp
void pick(const FloatImage& image, std::span<const int> rows, std::span<const int> columns,
          const ChannelValues& fill, const FloatImage& out);
void filter(const FloatImage& image, const FloatTaps& vertical, const FloatTaps& horizontal,
            Scratch<float>& scratch, const FloatImage& out);
// A Gaussian blur along a side of `length`, whose ends are mirrored.
FloatTaps gaussian_taps(int length, int kernel, double sigma);

// kernels/float_warp.cpp
void warp(const FloatImage& image, const effect::Warp& warp, Canvas& scratch,
          const FloatImage& out);
void warp(const FloatImage& image, const effect::PillowWarp& warp, Canvas& scratch,
          const FloatImage& out);

}  // namespace headrace::HEADRACE_ISA
