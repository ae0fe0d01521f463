// The pixels of a pass, normalized if the pass is the last. Flips are part of the picks and taps.
//
// A thread filters in both directions. Windows overlap by half, so that is only twice the work of
// two passes (four times for bicubic), and needs no intermediate image.
#pragma once

#include "thread.h"

namespace headrace::cuda {

// The packer refuses canvases of 2^31 pixels or more, so an int can index any pixel.
inline const Pixel* pixel_at(const Thread& thread, const Canvas& canvas, int y, int x) {
  return thread.scratch<Pixel>(canvas.pixels) + (y * canvas.row_stride + x * canvas.column_stride);
}

inline void pick(const Thread& thread) {
  const auto task = thread.task<PickTask>();
  thread.make_pixels(task.target, [&](int row, int column) {
    const int y = thread.packed<int>(task.rows)[row];
    const int x = thread.packed<int>(task.columns)[column];
    return y < 0 || x < 0 ? task.fill : *pixel_at(thread, task.source, y, x);
  });
}

// The taps of one output in one direction, without those beyond the source.
struct Window {
  Window(const Thread& thread, const Filter& filter, int output, int length, int pixel_stride)
      : weights(thread.packed<int16_t>(filter.weights) + int64_t{output} * filter.count),
        stride(pixel_stride),
        start(thread.packed<int>(filter.starts)[output]),
        count(least(filter.count, length - start)) {}

  const int16_t* weights;
  int stride;
  int start;
  int count;
};

// The arithmetic of kernels/horizontal_filter.cpp and kernels/resample.cpp.
template <int kChannels>
Pixel horizontal_first(const FilterTask& task, const Pixel* corner, const Window& vertical,
                       const Window& horizontal) {
  constexpr int kFractionBits = 7;
  constexpr int kLeastShift = 14;
  const int extra = task.vertical.shift - kLeastShift;
  // With few taps each term is rounded to 1/64 of a level. With many, it only loses `extra` bits.
  const int term_rounding = extra == 0 ? 1 << kLeastShift : 0;
  const int term_shift = extra == 0 ? kLeastShift + 1 : extra;
  const int sum_shift = extra == 0 ? kFractionBits - 1 : kFractionBits + kLeastShift;
  const int horizontal_shift = task.horizontal.shift - kFractionBits;
  const int lowest = task.overshoots ? 0 : -32768;
  const int highest = task.overshoots ? 255 << kFractionBits : 32767;

  // Most windows are no wider than this, and their weights stay in registers for all rows.
  constexpr int kHeld = 4;
  Array<int, kHeld> weights;
  Array<int, kHeld> offsets;
  for (int x = 0; x < kHeld; ++x) {
    weights[x] = x < horizontal.count ? horizontal.weights[x] : 0;
    offsets[x] = x < horizontal.count ? x * horizontal.stride : 0;
  }
  Array<int, kChannels> sums = {};
#pragma unroll 1
  for (int y = 0; y < vertical.count; ++y) {
    Array<int, kChannels> row = {};
    const auto add = [&](int offset, int weight) {
      const Pixel pixel = corner[y * vertical.stride + offset];
      for (int c = 0; c < kChannels; ++c) row[c] += level(pixel, c) * weight;
    };
    for (int x = 0; x < kHeld; ++x) add(offsets[x], weights[x]);
#pragma unroll 1
    for (int x = kHeld; x < horizontal.count; ++x)
      add(x * horizontal.stride, horizontal.weights[x]);
    for (int c = 0; c < kChannels; ++c) {
      const int term = clamp(row[c] >> horizontal_shift, lowest, highest) * vertical.weights[y];
      sums[c] += (term + term_rounding) >> term_shift;
    }
  }
  Pixel pixel = 0;
  for (int c = 0; c < kChannels; ++c) {
    const int rounded = (sums[c] + (1 << (sum_shift - 1))) >> sum_shift;
    pixel |= static_cast<Pixel>(clamp(rounded, 0, 255)) << 8 * c;
  }
  return pixel;
}

template <int kChannels>
void filter(const Thread& thread) {
  const auto task = thread.task<FilterTask>();
  const Canvas& source = task.source;
  thread.make_pixels(task.target, [&](int y, int x) {
    const Window vertical(thread, task.vertical, y, source.height, source.row_stride);
    const Window horizontal(thread, task.horizontal, x, source.width, source.column_stride);
    const Pixel* corner = pixel_at(thread, source, vertical.start, horizontal.start);
    return horizontal_first<kChannels>(task, corner, vertical, horizontal);
  });
}

// The arithmetic of kernels/reduce.h: vertical and then horizontal, and products round down.
template <int kChannels>
Pixel vertical_first(const Thread& thread, const ReduceTask& task, const ReducedRow& row,
                     const Window& horizontal) {
  constexpr int kRampBits = 10;
  constexpr int kFractionBits = 6;  // after the gain
  const Canvas& source = task.source;
  Array<uint32_t, kChannels> sums = {};
  for (int x = 0; x < horizontal.count; ++x) {
    Array<uint32_t, kChannels> column = {};
    for (int n = row.first_ramp; n < row.end_ramp; ++n) {
      const Ramp ramp = thread.packed<Ramp>(task.ramps)[n];
      const Pixel* top = pixel_at(thread, source, ramp.top, horizontal.start + x);
      Array<int, kChannels> terms = {};
      for (int y = 0; y < ramp.rows; ++y) {
        const Pixel pixel = top[int64_t{y} * source.row_stride];
        const int weight = ramp.weight + y * ramp.slope;
        for (int c = 0; c < kChannels; ++c) terms[c] += level(pixel, c) * weight;
      }
      for (int c = 0; c < kChannels; ++c) column[c] += terms[c] >> kRampBits;
    }
    for (int c = 0; c < kChannels; ++c) sums[c] += column[c] * horizontal.weights[x] >> 16;
  }
  const uint32_t bias = (task.lost_units * row.gain >> 16) + (1 << (kFractionBits - 1));
  Pixel pixel = 0;
  for (int c = 0; c < kChannels; ++c)
    pixel |= ((sums[c] * row.gain >> 16) + bias) >> kFractionBits << 8 * c;
  return pixel;
}

template <int kChannels>
void reduce(const Thread& thread) {
  const auto& task = thread.task<ReduceTask>();
  thread.make_pixels(task.target, [&](int y, int x) {
    const ReducedRow row = thread.packed<ReducedRow>(task.rows)[y];
    const Window horizontal(thread, task.horizontal, x, task.source.width,
                            task.source.column_stride);
    return vertical_first<kChannels>(thread, task, row, horizontal);
  });
}

}  // namespace headrace::cuda
