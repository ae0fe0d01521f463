#include "kernels/reduce.h"

namespace headrace::HEADRACE_LEVEL {
namespace {

constexpr int64_t kMostScale = Stretches::kMostTaps / 2;
// Below these scales, the other order is faster. From them on, no weight reaches a half.
constexpr int64_t kLeastScaleDown = 2;
constexpr int64_t kLeastScaleAcross = 3;
constexpr int kLeastRows = 8;  // with fewer, arranging the weights outweighs the work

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
  Lookahead lookahead = down_.open(pass.down, source_size, channels, source);
  const int together = down_.pixel_step();  // channels
  across_.prepare(pass.across, together);
  const auto line = round_up<size_t>(width, SumsAcross::kBlockWidth);
  const size_t row_stride = line * kMaxChannels;
  uint8_t* out = out_.reserve(row_stride * kLanes + kRowSlack);
  std::array<Row, kLanes> out_rows{};
  for (int n = 0; n < kLanes; ++n) {
    for (int c = 0; c < channels; ++c) out_rows[n][c] = out + n * row_stride + c * line;
  }

  for (int top = 0; top < height; top += kLanes) {
    const int count = std::min(kLanes, height - top);
    SumsAcross::Rows rows;
    for (int n = 0; n < kLanes; ++n) rows[n] = n < count ? down_.next(lookahead) : rows[0];
    for (int c = 0; c < channels; c += together) {
      across_.run(rows, {out + c * line, row_stride, line}, lookahead);
      for (const uint16_t*& row : rows) row += down_.channel_step();
    }
    for (int n = 0; n < count; ++n) sink.put(down_.order()[top + n], out_rows[n]);
  }
}

}  // namespace headrace::HEADRACE_LEVEL
