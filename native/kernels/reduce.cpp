#include "kernels/reduce.h"

#include <utility>

namespace headrace::HEADRACE_LEVEL {
namespace {

constexpr int64_t kMostScale = Stretches::kMostTaps / 2;
// Below these scales, the other order is faster. From them on, no weight reaches a half.
constexpr int64_t kLeastScaleDown = 2;
constexpr int64_t kLeastScaleAcross = 3;
constexpr int kLeastRows = 8;            // with fewer, a band would be far larger than the image
constexpr int kBlockWidth = kLaneBytes;  // outputs that are transposed together

using Block = std::array<U16, kBlockWidth>;

// Turns a block's sums into a row of levels for each of the band's rows.
void put_block(const Block& sums, uint8_t* out, size_t stride) {
  Tile pairs;
#pragma GCC unroll 8
  for (size_t n = 0; n < pairs.size(); ++n)
    pairs[n] = sums[2 * n] >> 8 | (sums[2 * n + 1] & 0xFF00);
  pairs = transposed(pairs);
#pragma GCC unroll 8
  for (size_t n = 0; n < pairs.size(); ++n) {
    store_lanes(as<U8>(pairs[n]), [&](size_t lane) { return out + (n * kLanes + lane) * stride; });
  }
}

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
  down_.find(pass.down, source_size.height);
  across_.find(pass.across, source_size.width);
  channels_ = channels;
  out_stride_ = round_up<size_t>(width, kBlockWidth);
  out_.reserve(out_stride_ * channels * Band::kRows + kRowSlack);

  static constexpr std::array kFilters = {&Reducer::filter_across<1>, &Reducer::filter_across<2>,
                                          &Reducer::filter_across<3>, &Reducer::filter_across<4>};
  band_.open(down_, source_size, channels, source);
  const int together = band_.packed() ? channels : 1;
  for (int top = 0; top < height; top += Band::kRows) {
    const int rows = std::min(Band::kRows, height - top);
    band_.fill(top, rows);
    for (int c = 0; c < channels; c += together) (this->*kFilters[together - 1])(c);
    for (int n = 0; n < rows; ++n) {
      Row row{};
      for (int c = 0; c < channels; ++c) row[c] = out_line(n, c);
      sink.put(down_.order()[top + n], row);
    }
  }
}

// Makes the band's output, for channels that lie side by side.
template <int kChannels>
void Reducer::filter_across(int channel) {
  using Sums = std::array<U16, kChannels>;
  const size_t step = band_.pixel_step();
  const size_t offset = channel * band_.channel_step();
  const uint32_t bias = doubled(128 + across_.taps() / 2);
  const Stretches::Stretch* stretch = &across_[0];
  const Stretches::Weights* weights = across_.weights(stretch->start);
  Sums closing{};
  // Returns the sums that the next stretch closes.
  const auto pass_stretch = [&]() __attribute__((always_inline)) {
    const uint16_t* column = band_.columns(offset + stretch->start * step,
                                           offset + (stretch->end - 1) * step + kChannels);
    Sums opening;
    opening.fill(spread(bias));
    for (const auto* last = across_.weights(stretch->end); weights != last; ++weights) {
#pragma GCC unroll 4
      for (ptrdiff_t c = 0; c < kChannels; ++c) {
        const auto values = load_once<U16>(column + c * kShorts);
        closing[c] += multiply_high(values, spread(weights->closing));
        opening[c] += multiply_high(values, spread(weights->opening));
      }
      column += step * kShorts;
    }
    ++stretch;
    return std::exchange(closing, opening);
  };

  pass_stretch();
  const Span order = across_.order();
  std::array<Block, kChannels> blocks{};
  for (int done = 0; done < order.length;) {
    const int left = order[done] / kBlockWidth * kBlockWidth;
    for (const int end = done + std::min(kBlockWidth, order.length - left); done < end; ++done) {
      const Sums sums = pass_stretch();
#pragma GCC unroll 4
      for (int c = 0; c < kChannels; ++c) blocks[c][order[done] - left] = sums[c];
    }
    for (int c = 0; c < kChannels; ++c) {
      put_block(blocks[c], out_line(0, channel + c) + left, channels_ * out_stride_);
    }
  }
}

}  // namespace headrace::HEADRACE_LEVEL
