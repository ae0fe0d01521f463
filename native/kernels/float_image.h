// Whole planar images of floats, with any number of channels.
#pragma once

#include <cstddef>

#include "core/image.h"
#include "core/memory.h"

namespace headrace {

// A view of such an image, or of a part of one.
struct FloatImage {
  float* data = nullptr;
  Size size;
  int channels = 0;
  size_t row_stride = 0;
  size_t channel_stride = 0;

  float* line(int channel, int y) const { return data + channel * channel_stride + y * row_stride; }
  FloatImage part(Rect rect) const {
    return {line(0, rect.top) + rect.left, rect.size(), channels, row_stride, channel_stride};
  }
};

// The memory of one. Its rows are whole cache lines, so kernels may write whole vectors to them.
// They may also read a vector that starts anywhere within a row.
class FloatBuffer {
 public:
  static constexpr size_t kLine = 16;

  FloatImage reshape(Size size, int channels) {
    const auto row = round_up<size_t>(size.width, kLine);
    // With planes a multiple of the page size apart, a pixel's channels would evict each other.
    const size_t plane = row * size.height + kLine;
    return {floats_.reserve(plane * channels), size, channels, row, plane};
  }

 private:
  Scratch<float> floats_;
};

}  // namespace headrace
