// Turns a PNG's stored samples into planar 8-bit channels.
#pragma once

#include <array>
#include <cstdint>

#include "codecs/png/header.h"
#include "kernels/rows.h"
#include "kernels/simd.h"

namespace headrace::HEADRACE_ISA {

// The functions take a row of Scanlines. Each result is valid until its function's next call.
class PngColours {
 public:
  void open(const png::Header& header, int width);

  // The header's colours, and then its alpha if it has that and `with_alpha` is set.
  Row levels(const uint8_t* stored, bool with_alpha);
  // Those of each 16-bit sample.
  Row low_bytes(const uint8_t* stored);
  // The channels of the header's origin. This also calls the other two.
  Row channels(const uint8_t* stored);

 private:
  void put_on_background(Row& row, const uint8_t* alpha);

  const png::Header* header_ = nullptr;
  int width_ = 0;
  std::array<std::array<uint8_t, 4>, 256> palette_{};
  Scratch<uint8_t> looked_up_;
  RowBuffer levels_;
  RowBuffer low_bytes_;
  RowBuffer made_;  // colours on their background, or an opaque alpha
};

}  // namespace headrace::HEADRACE_ISA
