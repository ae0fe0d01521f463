// The horizontal pass of kernels/reduce.h, for as many rows at once as a vector has lanes.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "core/memory.h"
#include "kernels/lookahead.h"
#include "kernels/rows.h"
#include "kernels/simd.h"
#include "plan/axis.h"

namespace headrace::HEADRACE_ISA {

class HorizontalSums {
 public:
  static constexpr int kBlockWidth = kLaneBytes / 2;  // outputs that are written together
  static constexpr int kWeightBits = 16;
  using Rows = std::array<const uint16_t*, kLanes>;
  using Gains = std::array<Lane, kLanes>;  // each row's gain, repeated to fill a lane

  // What a sum loses on average, because products round down in both passes.
  static constexpr int lost_units(int taps) { return taps / 2 + 1; }

  // Does nothing if the arguments are the same as last time, as for a clip's later frames.
  void prepare(const Axis& axis, int pixel_stride);
  // Writes `pixel_stride` channels. The rows need kRowSlack bytes on both sides.
  // Only an output that is narrower than a block is written past its end.
  void run(const Rows& rows, const Gains& gains, const PlanarRows& out,
           Lookahead& lookahead) const {
    (this->*filter_)(rows, gains, out, lookahead);
  }

 private:
  struct Block {
    std::array<size_t, kBlockWidth> starts;  // of each output's first piece
    const uint16_t* weights;                 // in the order of use
  };

  template <int kPixelStride>
  void arrange();
  void find_blocks(size_t output_weights, size_t pixel_stride);
  template <int kPixelStride, int kCount>
  void filter(const Rows& rows, const Gains& gains, const PlanarRows& out,
              Lookahead& lookahead) const;

  Taps taps_;
  int pixel_stride_ = 0;
  decltype(&HorizontalSums::run) filter_ = nullptr;
  std::vector<Block> blocks_;  // the last two may overlap
  size_t last_block_ = 0;      // the last block's first output
  Scratch<uint16_t> weights_;
};

}  // namespace headrace::HEADRACE_ISA
