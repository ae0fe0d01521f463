// The pixels of a sample's first canvas, from a JPEG's planes or from raw pixels.
// The arithmetic is that of codecs/jpeg/colour.cpp and kernels/channels.cpp.
#pragma once

#include "thread.h"

namespace headrace::cuda {

inline Pixel converted(Pixel pixel, Conversion conversion) {
  if (conversion == Conversion::from_grey) return pixel * 0x010101;
  if (conversion == Conversion::none) return pixel;
  return (level(pixel, 0) * 19595 + level(pixel, 1) * 38470 + level(pixel, 2) * 7471 + 32768) >> 16;
}

// Beyond the plane's edges, its last samples repeat.
inline uint32_t sample_offset(const Plane& plane, int y, int x) {
  const uint32_t row = clamp(y, plane.top, plane.bottom) - plane.top;
  return row * plane.stride + (clamp(x, plane.left, plane.right) - plane.left);
}

// Returns Cb in the low 16 bits and Cr in the high. Their planes have one shape, and no sum of
// theirs needs more than 12 bits, so they are interpolated together.
inline uint32_t full_chroma(const Thread& thread, const ColourTask& task, int y, int x) {
  const auto sample = [&](int row, int column) {
    const uint32_t at = sample_offset(task.planes[1], row, column);
    return thread.scratch<uint8_t>(task.planes[1].samples)[at] |
           uint32_t{thread.scratch<uint8_t>(task.planes[2].samples)[at]} << 16;
  };
  if (task.chroma == Chroma::full) return sample(y, x);
  const bool both = task.chroma == Chroma::half_both;
  const int near = both ? y >> 1 : y;
  if (task.repeats) return sample(near, x >> 1);
  const int far = both ? near + (y & 1) * 2 - 1 : near;
  const auto blend = [&](int column) { return 3 * sample(near, column) + sample(far, column); };
  const int odd = x & 1;
  const uint32_t rounding = both ? 8 - odd : 4 + odd * 4;
  return (3 * blend(x >> 1) + blend((x >> 1) + odd * 2 - 1) + rounding * 0x10001) >> 4;
}

inline Pixel coloured(const Thread& thread, const ColourTask& task, int y, int x) {
  const int luma =
      thread.scratch<uint8_t>(task.planes[0].samples)[sample_offset(task.planes[0], y, x)];
  if (task.chroma == Chroma::none) return luma;
  const uint32_t chroma = full_chroma(thread, task, y, x);
  const int cb = level(chroma, 0) - 128;
  const int cr = level(chroma, 2) - 128;
  const auto channel = [&](int sum) -> Pixel {
    return clamp(luma + ((sum + 32768) >> 16), 0, 255);
  };
  return channel(91881 * cr) | channel(-22554 * cb - 46802 * cr) << 8 | channel(116130 * cb) << 16;
}

inline void convert(const Thread& thread) {
  const auto task = thread.task<ColourTask>();
  thread.make_pixels(task.target, [&](int y, int x) {
    return converted(coloured(thread, task, task.top + y, task.left + x), task.conversion);
  });
}

inline void unpack(const Thread& thread) {
  const auto task = thread.task<UnpackTask>();
  thread.make_pixels(task.target, [&](uint64_t y, uint64_t x) {
    const auto* from =
        thread.packed<uint8_t>(task.pixels + y * task.row_stride + x * task.pixel_stride);
    Pixel pixel = 0;
    for (int c = 0; c < task.channels; ++c) pixel |= Pixel{from[c * task.channel_stride]} << 8 * c;
    return converted(pixel, task.conversion);
  });
}

}  // namespace headrace::cuda
