// The inverse DCT of a draft, which makes fewer samples of a block from its lowest frequencies.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "codecs/jpeg/coefficients.h"
#include "codecs/jpeg/cover.h"

namespace headrace::HEADRACE_ISA {

class ReducedDct {
 public:
  void prepare(const jpeg::Quantizers& quantizers, const jpeg::ComponentCover& cover);
  // Writes the blocks' samples side by side, in as many lines as a block is high.
  void run(const Coefficients& coefficients, uint8_t* lines, size_t line_stride) const {
    transform_(coefficients, scales_, lines, line_stride);
  }

  using Scales = std::array<uint16_t, jpeg::kBlockValues>;  // in row-major order

 private:
  Scales scales_{};
  void (*transform_)(const Coefficients&, const Scales&, uint8_t*, size_t) = nullptr;
};

}  // namespace headrace::HEADRACE_ISA
