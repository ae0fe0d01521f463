// libjpeg's "islow" inverse DCT, with one block in each element of a vector.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "codecs/jpeg/coefficients.h"
#include "codecs/jpeg/header.h"
#include "kernels/simd.h"

namespace headrace::HEADRACE_ISA {

class InverseDct {
 public:
  void prepare(const jpeg::Quantizers& quantizers);

  // Writes the blocks' pixels side by side in 8 lines. Throws Declined if values are so large that
  // libjpeg's C and SIMD forms could disagree.
  void run(Coefficients& coefficients, uint8_t* lines, size_t line_stride) const;

 private:
  struct Scale {
    I16 quantizer;
    I16 limit;  // the largest coefficient whose product fits 16 bits
  };
  std::array<Scale, jpeg::kBlockValues> scales_;
  jpeg::Quantizers quantizers_{};
  int clamped_ = 0;  // how many coefficients need clamping; DC, a running sum, always does
};

}  // namespace headrace::HEADRACE_ISA
