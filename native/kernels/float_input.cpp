// Turns stored values into planes of floats.
#include "kernels/float_kernels.h"

namespace headrace::HEADRACE_ISA {
namespace {

template <class Value>
void read_values(const Pixels& pixels, const uint8_t* corner, const FloatImage& out) {
  const ptrdiff_t stride = pixels.pixel_stride;
  const ptrdiff_t width = out.size.width;
  for (int y = 0; y < out.size.height; ++y) {
    for (int c = 0; c < out.channels; ++c) {
      const uint8_t* from = corner + y * pixels.row_stride + c * pixels.channel_stride;
      float* __restrict to = out.line(c, y);
      if (stride == sizeof(Value)) {  // with a constant stride, compilers vectorise the loop
        for (ptrdiff_t x = 0; x < width; ++x) to[x] = load<Value>(from + x * sizeof(Value));
      } else {
#pragma GCC unroll 4
        for (ptrdiff_t x = 0; x < width; ++x) to[x] = load<Value>(from + x * stride);
      }
    }
  }
}

template <size_t kSamples>
void split_samples(const uint8_t* from, const FloatImage& out, int y) {
  const size_t width = out.size.width;
  for (int c = 0; c < out.channels; ++c, from += 2) {
    float* __restrict to = out.line(c, y);
    for (size_t x = 0; x < width; ++x) {
      const auto value = load<uint16_t>(from + 2 * kSamples * x);
      to[x] = std::rotl(value, 8);
    }
  }
}

}  // namespace

void read_floats(const Pixels& pixels, int frame, Rect region, const FloatImage& out) {
  const uint8_t* corner = pixels.data + frame * pixels.frame_stride +
                          region.top * pixels.row_stride + region.left * pixels.pixel_stride;
  switch (pixels.type) {
    case ValueType::uint8:
      return read_values<uint8_t>(pixels, corner, out);
    case ValueType::uint16:
      return read_values<uint16_t>(pixels, corner, out);
    case ValueType::int16:
      return read_values<int16_t>(pixels, corner, out);
    case ValueType::float32:
      return read_values<float>(pixels, corner, out);
  }
}

void split_big_endian(const uint8_t* from, int samples, const FloatImage& out, int y) {
  static constexpr std::array kSplits = {split_samples<1>, split_samples<2>, split_samples<3>,
                                         split_samples<4>};
  kSplits[samples - 1](from, out, y);
}

void transpose(const FloatImage& image, const FloatImage& out) {
  constexpr int kBand = FloatBuffer::kLine;  // so that each cache line is written at once
  for (int c = 0; c < out.channels; ++c) {
    for (int top = 0; top < image.size.height; top += kBand) {
      const int end = std::min(top + kBand, image.size.height);
      for (int x = 0; x < image.size.width; ++x) {
        for (int y = top; y < end; ++y) out.line(c, x)[y] = image.line(c, y)[x];
      }
    }
  }
}

}  // namespace headrace::HEADRACE_ISA
