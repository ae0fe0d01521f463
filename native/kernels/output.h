// The end of the fused pass: normalizes rows and writes them into the batch.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "core/image.h"
#include "core/memory.h"
#include "kernels/rows.h"
#include "kernels/simd.h"
#include "plan/effects.h"
#include "plan/program.h"

namespace headrace::HEADRACE_ISA {

// Writes floats as `dtype`, `stride` values apart. It reads up to kShorts floats past their end.
void write_floats(const float* floats, size_t count, Dtype dtype, size_t stride, uint8_t* to);

class Output final : public RowSink {
 public:
  void prepare(const OutputFormat& format, Size size, int channels);
  // Sets the frame to write. With `from_grey`, every channel is a copy of a row's first.
  void aim(uint8_t* frame, bool from_grey);
  void put(int y, const Row& row) override;
  std::optional<PlanarRows> planar() const override;
  // Overwrites a part of the finished frame, whose values are floats.
  void erase(const effect::Erase& erase);

  // A scale and a bias for each value in a few whole vectors, after which the pattern repeats.
  struct Affine {
    static constexpr int kLength = 3 * kShorts;  // a multiple of every number of channels
    std::array<float, kLength> scale;
    std::array<float, kLength> bias;
  };

 private:
  void write(const uint8_t* levels, size_t count, const Affine& affine, uint8_t* to) const;

  const OutputFormat* format_ = nullptr;
  Size size_;
  int channels_ = 0;
  uint8_t* frame_ = nullptr;
  bool from_grey_ = false;
  int last_y_ = 0;
  std::array<Affine, kMaxChannels> affines_;  // one a channel; interleaved channels share the first
  Scratch<uint8_t> interleaved_;
  Scratch<float> erased_;
};

}  // namespace headrace::HEADRACE_ISA
