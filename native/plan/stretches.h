// The bilinear filter of an axis that shrinks by 2 or more, arranged to read each position once.
//
// A source row lies in two filter windows: the second half of one, and the first half of the next.
// A "stretch" is the rows from one window's centre to the next's. So it opens one output's sum, and
// closes the one before. Stretches go from the source's top to its bottom, even if it is flipped.
//
// Note [Slopes]: along a stretch, one weight rises linearly and the other falls. They are scaled so
// that the slope is a whole number. A few rows then need just two sums (a plain one, and one
// weighted by the distance from the middle row) and three products, however many rows they are. A
// window's weights add up to between 100 and 256, so its sum fits 16 bits. At the very end, the sum
// is multiplied by the output's "gain", the reciprocal of that total.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "plan/axis.h"

namespace headrace {

// A few consecutive rows of a stretch. What they add to a sum is rounded down once, for them all.
struct Sweep {
  static constexpr int kMostRows = 4;
  static constexpr int kFractionBits = 10;  // of the weights, which stay below 64

  static constexpr int middle(int rows) { return (rows - 1) / 2; }

  int top;
  int rows;
  uint16_t opening;  // the middle row's weights in the sums being opened and closed
  uint16_t closing;
};

class Stretches {
 public:
  // Up to this scale, both passes' rounding errors stay below the half level that Pillow's own
  // rounding leaves us. Most of the error is a sum's last bit, lost in each horizontal term.
  static constexpr int kMostScale = 16;
  static constexpr int kGainBits = 22;

  // Does nothing if the axis is the same as last time, as for a clip's later frames.
  void find(const Axis& axis);

  // The n-th stretch opens the sum for output order()[n], and one more stretch closes the last.
  Span order() const { return order_; }
  // The sweeps of `count` stretches from the n-th. Every stretch has some, and they leave no gap.
  std::span<const Sweep> sweeps(int n, int count = 1) const {
    return std::span(sweeps_).subspan(firsts_[n], firsts_[n + count] - firsts_[n]);
  }
  // Each row adds this to the opening weight, and takes it off the closing one.
  int slope() const { return slope_; }
  uint16_t gain(int n) const { return gains_[n]; }

 private:
  void add_stretch(const Axis& axis, int output);
  void find_gains();

  Axis axis_;
  Span order_;
  int slope_ = 0;
  std::vector<Sweep> sweeps_;
  std::vector<size_t> firsts_;  // each stretch's first sweep, and then their number
  std::vector<uint16_t> gains_;
};

}  // namespace headrace
