// Picks and separable filters for floats. See Note [No-data values] in kernels/float_kernels.h.
//
// A filter makes a band of kInts rows at a time. It sums vertically, turns the band so that each
// column is one vector, sums those, and turns the result back. Every sum adds its taps in order, so
// the width of a vector changes no bit.
#include <cmath>

#include "kernels/float_kernels.h"

namespace headrace::HEADRACE_ISA {
namespace {

using Tile = std::array<I32, 4>;  // four columns of a band

// `values(position)` gives a vector. There is at least one tap.
template <class Values>
[[gnu::always_inline]] inline F32 weighed(std::span<const FloatTaps::Tap> taps, Values values) {
  F32 sum = values(taps[0].position) * taps[0].weight;
  for (const auto& [position, weight] : taps.subspan(1)) sum += values(position) * weight;
  return sum;
}

void to_columns(const float* band, size_t stride, float* columns) {
  for (size_t x = 0; x < stride; x += 4) {
    Tile tile;
#pragma GCC unroll 4
    for (size_t n = 0; n < 4; ++n)
      tile[n] = load_lanes<I32>([&](size_t lane) { return band + (4 * lane + n) * stride + x; });
    store(columns + x * kInts, transposed(tile));
  }
}

void sum_columns(const float* columns, const FloatTaps& taps,
                 const std::array<float*, kInts>& rows) {
  const auto column = [&](ptrdiff_t at) { return load<F32>(columns + at * kInts); };
  for (int x = 0, width = taps.outputs(); x < width; x += 4) {
    Tile tile;
#pragma GCC unroll 4
    for (int n = 0; n < 4; ++n)
      tile[n] = as<I32>(weighed(taps.of(std::min(x + n, width - 1)), column));
    tile = transposed(tile);
#pragma GCC unroll 4
    for (size_t n = 0; n < 4; ++n)
      store_lanes(as<U8>(tile[n]), [&](size_t lane) { return rows[4 * lane + n] + x; });
  }
}

// The longest stretch of outputs whose picks count up or down by one.
Span longest_run(std::span<const int> picks) {
  Span longest;
  for (const int step : {1, -1}) {
    Span run{0, 0, step < 0};
    for (int n = 0; n < std::ssize(picks); ++n) {
      if (picks[n] == kFill) {
        run.length = 0;
        continue;
      }
      if (run.length == 0 || picks[n] != picks[n - 1] + step) run = {n, 0, step < 0};
      if (++run.length > longest.length) longest = run;
    }
  }
  return longest;
}

}  // namespace

void pick(const FloatImage& image, std::span<const int> rows, std::span<const int> columns,
          const ChannelValues& fill, const FloatImage& out) {
  const auto [start, length, backwards] = longest_run(columns);
  for (int c = 0; c < out.channels; ++c) {
    const float border = fill[c];
    for (int y = 0; y < out.size.height; ++y) {
      float* to = out.line(c, y);
      if (rows[y] == kFill || length == 0) {
        std::fill_n(to, out.size.width, border);
        continue;
      }
      const float* from = image.line(c, rows[y]);
      const auto picked = [&](int column) { return column == kFill ? border : from[column]; };
      to = std::ranges::transform(columns.first(start), to, picked).out;
      const float* first = from + columns[start];
      to = backwards ? std::reverse_copy(first + 1 - length, first + 1, to)
                     : std::copy_n(first, length, to);
      std::ranges::transform(columns.subspan(start + length), to, picked);
    }
  }
}

void filter(const FloatImage& image, const FloatTaps& vertical, const FloatTaps& horizontal,
            Scratch<float>& scratch, const FloatImage& out) {
  const auto stride = round_up<size_t>(image.size.width, kInts);
  float* band = scratch.reserve(2 * stride * kInts);
  float* columns = band + stride * kInts;
  for (int c = 0; c < out.channels; ++c) {
    for (int top = 0; top < out.size.height; top += kInts) {
      std::array<float*, kInts> rows;
      for (int n = 0; n < kInts; ++n) {
        const int y = std::min(top + n, out.size.height - 1);  // a short band repeats its last row
        rows[n] = out.line(c, y);
        const auto taps = vertical.of(y);
        for (size_t x = 0; x < stride; x += kInts) {
          store(band + n * stride + x,
                weighed(taps, [&](int at) { return load<F32>(image.line(c, at) + x); }));
        }
      }
      to_columns(band, stride, columns);
      sum_columns(columns, horizontal, rows);
    }
  }
}

FloatTaps gaussian_taps(int length, int kernel, double sigma) {
  constexpr double kMostSigmas = 8;  // beyond this, a weight is under 1e-13
  const auto radius = static_cast<int>(std::min<double>(kernel >> 1, kMostSigmas * sigma));
  std::vector<float> weights;
  for (int n = 0; n <= radius; ++n)
    weights.push_back(static_cast<float>(std::exp(-0.5 * (n / sigma) * (n / sigma))));
  FloatTaps taps;
  for (int at = 0; at < length; ++at) {
    for (int n = -radius; n <= radius; ++n)
      taps.all.push_back({fold(at + n, length, Sampling::reflect), weights[std::abs(n)]});
    taps.finish_output();
  }
  return taps;
}

}  // namespace headrace::HEADRACE_ISA
