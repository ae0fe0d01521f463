// The pass across of kernels/reduce.h, for as many rows as a vector has lanes.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "core/memory.h"
#include "kernels/lookahead.h"
#include "kernels/rows.h"
#include "kernels/simd.h"
#include "plan/axis.h"

namespace headrace::HEADRACE_LEVEL {

class SumsAcross {
 public:
  static constexpr int kBlockWidth = kLaneBytes / 2;  // outputs that are written together
  using Rows = std::array<const uint16_t*, kLanes>;

  // Keeps what it has if that is what is wanted, as it is for a clip's later frames.
  void prepare(const Axis& axis, int pixel_step);
  // Makes as many channels as a pixel has values. The rows need kRowSlack bytes on both sides.
  // Only an output that is narrower than a block is written past its end.
  void run(const Rows& rows, const PlanarRows& out, Lookahead& lookahead) const {
    (this->*filter_)(rows, out, lookahead);
  }

 private:
  template <int kStep>
  void arrange();
  template <int kStep, int kCount>
  void filter(const Rows& rows, const PlanarRows& out, Lookahead& lookahead) const;

  Taps taps_;
  int pixel_step_ = 0;
  decltype(&SumsAcross::run) filter_ = nullptr;
  // In whole blocks, of which the last two may overlap.
  std::vector<size_t> starts_;  // of each output's first piece
  Scratch<uint16_t> weights_;   // in the order of use
  size_t last_block_ = 0;       // its first output
};

}  // namespace headrace::HEADRACE_LEVEL
