#include "kernels/reduce.h"

namespace headrace::HEADRACE_ISA {
namespace {

constexpr int64_t kMostScale = Stretches::kMostScale;
// Below these scales, filtering horizontally first is faster. From them on, weights are below 1/2.
constexpr int64_t kLeastVerticalScale = 2;
constexpr int64_t kLeastHorizontalScale = 3;
constexpr int kLeastRows = 8;  // with fewer, arranging the weights outweighs the work

}  // namespace

bool Reducer::suits(const Pass& pass) {
  const auto shrinks = [](const Axis& axis, int64_t least) {
    return axis.extent() == axis.source.length && axis.source.length >= least * axis.scaled &&
           axis.source.length <= kMostScale * axis.scaled;
  };
  return pass.sampling == Sampling::bilinear && pass.vertical.scaled >= kLeastRows &&
         shrinks(pass.vertical, kLeastVerticalScale) &&
         shrinks(pass.horizontal, kLeastHorizontalScale);
}

void Reducer::run(const Pass& pass, Size source_size, int channels, RowSource& source,
                  RowSink& sink) {
  const auto [height, width] = pass.size();
  Lookahead lookahead = vertical_.open(pass.vertical, source_size, channels, source);
  const int together = vertical_.pixel_stride();  // channels that are filtered at once
  horizontal_.prepare(pass.horizontal, together);
  const size_t line = std::max(width, HorizontalSums::kBlockWidth);
  const size_t row_stride = line * kMaxChannels;
  const PlanarRows own = {out_.reserve(row_stride * kLanes + kRowSlack),
                          static_cast<ptrdiff_t>(row_stride), line};
  // Rows are written directly into the sink's memory if the stores can't overrun it.
  const bool exact = together <= channels && width >= HorizontalSums::kBlockWidth;
  const std::optional<PlanarRows> planar = exact ? sink.planar() : std::nullopt;
  const Span order = vertical_.order();

  for (int top = 0; top < height; top += kLanes) {
    const int count = std::min(kLanes, height - top);
    HorizontalSums::Rows rows;
    HorizontalSums::Gains gains;
    for (int n = 0; n < kLanes; ++n) {
      rows[n] = n < count ? vertical_.next(lookahead) : rows[0];
      gains[n] = Lane{} + static_cast<int16_t>(vertical_.gain(n < count ? top + n : top));
    }
    const bool straight = planar && count == kLanes;
    const PlanarRows out = straight ? planar->from(order[top], order.backwards) : own;
    for (int c = 0; c < channels; c += together) {
      horizontal_.run(rows, gains, {out.line(0, c), out.row_stride, out.channel_stride}, lookahead);
      for (const uint16_t*& row : rows) row += vertical_.channel_stride();
    }
    for (int n = 0; !straight && n < count; ++n) {
      Row row{};
      for (int c = 0; c < channels; ++c) row[c] = own.line(n, c);
      sink.put(order[top + n], row);
    }
  }
}

}  // namespace headrace::HEADRACE_ISA
