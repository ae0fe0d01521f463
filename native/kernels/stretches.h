// The bilinear taps of an axis that shrinks by 2 or more, arranged to read each position once.
//
// A position lies in two windows: the second half of one, and the first half of the next. A stretch
// is the positions from where one window starts to where the next does. So it opens one sum, and
// closes the one before. Stretches rise through the source, whichever way the image is flipped.
#pragma once

#include <cstdint>
#include <vector>

#include "kernels/simd.h"
#include "plan/axis.h"

namespace headrace::HEADRACE_LEVEL {

// Two copies of a value are the cheapest form to spread over a vector.
inline uint32_t doubled(int value) { return static_cast<uint16_t>(value) * 0x10001U; }
inline U16 spread(uint32_t doubled) { return as<U16>(U32{} + doubled); }

class Stretches {
 public:
  static constexpr int kWeightBits = 16;  // sums have 8 bits of fraction
  // Rounding a weight, and then a term, costs at most 1/512 of a level each. With this many terms
  // in each direction, that is half of what Pillow's own rounding leaves us.
  static constexpr int kMostTaps = 32;

  struct Weights {
    uint32_t closing;
    uint32_t opening;
  };
  struct Stretch {
    int start;
    int end;
    uint32_t bias;  // half of the opened window's terms, because products round down
  };

  // Keeps what it has if that is what is wanted, as it is for a clip's later frames.
  void find(const Axis& axis, int source_length);

  // The n-th stretch opens the sum for output order()[n]. The last of those runs to its window's
  // end, and an empty one follows.
  Span order() const { return order_; }
  const Stretch& operator[](int n) const { return stretches_[n]; }
  const Weights* weights(int position) const { return weights_.data() + position; }

 private:
  Taps taps_;
  Span order_;
  std::vector<Stretch> stretches_;
  std::vector<Weights> weights_;
  int source_length_ = 0;
};

}  // namespace headrace::HEADRACE_LEVEL
