#include "kernels/reduce.h"

namespace headrace::HEADRACE_LEVEL {
namespace {

constexpr int64_t kMostScale = Band::kMostTaps / 2;
// Below these scales, the other order is faster. From them on, no weight reaches a half.
constexpr int64_t kLeastScaleDown = 2;
constexpr int64_t kLeastScaleAcross = 3;
constexpr int kLeastRows = 8;            // with fewer, a band would be far larger than the image
constexpr int kBlockWidth = kLaneBytes;  // outputs whose columns are transposed together

}  // namespace

bool Reducer::suits(const Pass& pass) {
  const auto shrinks = [](const Axis& axis, int64_t least) {
    return axis.source.length >= least * axis.scaled &&
           axis.source.length <= kMostScale * axis.scaled;
  };
  return pass.sampling == Sampling::bilinear && pass.down.scaled >= kLeastRows &&
         shrinks(pass.down, kLeastScaleDown) && shrinks(pass.across, kLeastScaleAcross);
}

void Reducer::run(const Pass& pass, Size source_size, int channels, RowSource& source,
                  RowSink& sink) {
  const auto [height, width] = pass.size();
  find_taps(pass.down, pass.sampling, kWeightBits, down_);
  find_taps(pass.across, pass.sampling, kWeightBits, across_);
  std::ranges::transform(across_.weights, across_weights_.reserve(across_.weights.size()), doubled);
  source_width_ = source_size.width;
  channels_ = channels;
  out_stride_ = round_up<size_t>(width, kBlockWidth);
  columns_.reserve((kBlockWidth + 2) * kMostScale * kMaxChannels * kShorts);
  out_.reserve(out_stride_ * channels * Band::kRows + kRowSlack);

  band_.open(down_, source_size, channels, source);
  for (int top = 0; top < height; top += Band::kRows) {
    const int rows = std::min(Band::kRows, height - top);
    band_.fill(top, rows);
    for (int x = 0; x < width; x += kBlockWidth) {
      if (band_.packed() && channels == 3) {
        filter_across<3>(x, 0);
      } else {
        for (int c = 0; c < channels; ++c) filter_across<1>(x, c);
      }
    }
    for (int n = 0; n < rows; ++n) {
      Row row{};
      for (int c = 0; c < channels; ++c) row[c] = out_line(n, c);
      sink.put(band_.order()[top + n], row);
    }
  }
}

// Makes a block of the band's output, for channels that lie side by side.
template <int kChannels>
void Reducer::filter_across(int x, int channel) {
  const int last = std::min(x + kBlockWidth, static_cast<int>(across_.starts.size())) - 1;
  const auto [left, right] = std::minmax(across_.starts[x], across_.starts[last]);
  const int end = std::min(right + across_.count, source_width_);
  const size_t first = band_.column(left, channel) / 8 * 8;
  band_.transpose(first, band_.column(end - 1, channel) + kChannels, columns_.data());

  std::array<std::array<Tile, 2>, kChannels> tiles;
  const size_t step = band_.pixel_step() * kShorts;
  for (int n = 0; n < kBlockWidth; ++n) {
    const size_t output = std::min(x + n, last);
    const int start = across_.starts[output];
    const uint32_t* weights = across_weights_.data() + output * across_.count;
    const uint16_t* column = columns_.data() + (band_.column(start, channel) - first) * kShorts;
    std::array<U16, kChannels> sums;
    sums.fill(spread(doubled(128 + across_.count / 2)));
    const int taps = std::min(across_.count, end - start);
#pragma GCC unroll 4
    for (int tap = 0; tap < taps; ++tap) {
#pragma GCC unroll 3
      for (ptrdiff_t c = 0; c < kChannels; ++c) {
        sums[c] +=
            multiply_high(load<U16>(column + tap * step + c * kShorts), spread(weights[tap]));
      }
    }
#pragma GCC unroll 3
    for (int c = 0; c < kChannels; ++c) tiles[c][n / 8][n % 8] = sums[c] >> 8;
  }
  for (int c = 0; c < kChannels; ++c) {
    const Tile firsts = transposed(tiles[c][0]);
    const Tile seconds = transposed(tiles[c][1]);
    uint8_t* out = out_line(0, channel + c) + x;
    const size_t stride = channels_ * out_stride_;
#pragma GCC unroll 8
    for (size_t n = 0; n < 8; ++n) {
      store_lanes(pack(as<I16>(firsts[n]), as<I16>(seconds[n])),
                  [&](size_t lane) { return out + (n * kLanes + lane) * stride; });
    }
  }
}

}  // namespace headrace::HEADRACE_LEVEL
