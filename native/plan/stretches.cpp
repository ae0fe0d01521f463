#include "plan/stretches.h"

#include "core/image.h"

namespace headrace {
namespace {

constexpr int64_t kOne = 1 << Sweep::kFractionBits;

int64_t divide_to_nearest(int64_t a, int64_t b) { return (a + b / 2) / b; }

// The largest slope that keeps each weight and their sum in range. The highest weight is slope *
// scale. The sum is slope * scale^2, or up to slope / 4 more where the scale is not whole.
int steepest_slope(const Axis& axis) {
  const double scale = static_cast<double>(axis.source.length) / axis.scaled;
  return std::max(static_cast<int>(std::min(63 / scale, 256 / (scale * scale + 0.25))), 1);
}

}  // namespace

void Stretches::find(const Axis& axis) {
  if (axis_ == axis) return;
  axis_ = {};  // invalid until done, in case an allocation throws
  const int count = axis.kept.length;
  order_ = {0, count, axis.source.backwards != axis.kept.backwards};
  slope_ = steepest_slope(axis);
  sweeps_.clear();
  firsts_.assign(1, 0);
  const Span outputs{axis.kept.start, count + 1, axis.source.backwards};
  for (int n = 0; n <= count; ++n) add_stretch(axis, outputs[n]);
  find_gains();
  axis_ = axis;
}

// Adds the stretch that ends at this output's centre. It is cut into sweeps as if the source were
// not flipped, so that a flip changes no rounding.
void Stretches::add_stretch(const Axis& axis, int output) {
  // Positions are in units that make them all whole numbers.
  const int64_t row = 2 * int64_t{axis.scaled};
  const int64_t centre = (2 * int64_t{output} + 1) * axis.source.length;
  const int64_t centre_before = centre - 2 * int64_t{axis.source.length};
  const auto rows_up_to = [&](int64_t position) {
    return static_cast<int>(std::clamp<int64_t>((position + row / 2) / row, 0, axis.source.length));
  };
  const auto weight = [&](int64_t distance) {
    return static_cast<uint16_t>(divide_to_nearest(distance * slope_ * kOne, row));
  };
  // A row right on the last centre has no weight, and may lie beyond the reach. The other rows'
  // weights are then whole numbers, so leaving it out changes no rounding either.
  const bool last = output == axis.kept.start + axis.kept.length;
  const int first = rows_up_to(centre_before);
  const int length = rows_up_to(last ? centre - 1 : centre) - first;
  const bool backwards = axis.source.backwards;
  const Span parts{0, divide_up(length, Sweep::kMostRows), backwards};
  for (int n = 0; n < parts.length; ++n) {
    const int start = length * parts[n] / parts.length;
    const Span rows{first + start, length * (parts[n] + 1) / parts.length - start, backwards};
    const int64_t middle = rows[Sweep::middle(rows.length)] * row + row / 2;
    const uint16_t rising = weight(middle - centre_before);
    const uint16_t falling = weight(centre - middle);
    sweeps_.push_back({axis.source[rows[0]], rows.length, backwards ? falling : rising,
                       backwards ? rising : falling});
  }
  firsts_.push_back(sweeps_.size());
}

void Stretches::find_gains() {
  const auto climb = [&](int rows) {
    return (rows * (rows - 1) / 2 - rows * Sweep::middle(rows)) * kOne * slope_;
  };
  gains_.resize(order_.length);
  for (int n = 0; n < order_.length; ++n) {
    int64_t total = 0;
    for (const Sweep& s : sweeps(n)) total += int64_t{s.rows} * s.opening + climb(s.rows);
    for (const Sweep& s : sweeps(n + 1)) total += int64_t{s.rows} * s.closing - climb(s.rows);
    gains_[n] = static_cast<uint16_t>(divide_to_nearest(kOne << kGainBits, total));
  }
}

}  // namespace headrace
