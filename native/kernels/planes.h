// A whole planar image, for the few places where rows can't just flow on.
#pragma once

#include <cstdint>

#include "core/image.h"
#include "core/memory.h"
#include "kernels/rows.h"
#include "kernels/simd.h"

namespace headrace::HEADRACE_LEVEL {

class Planes final : public RowSource, public RowSink {
 public:
  void reshape(Size size, int channels);
  // Becomes the transpose of `source`, which is of `source_size`.
  void transpose(RowSource& source, Size source_size, int channels);

  Row row(int y) override;
  void put(int y, const Row& row) override;

 private:
  uint8_t* line(int channel, int y) const {
    return bytes_.data() + (static_cast<size_t>(y) * channels_ + channel) * stride_;
  }

  Scratch<uint8_t> bytes_;
  Scratch<uint8_t> band_;
  int width_ = 0;
  int channels_ = 0;
  size_t stride_ = 0;
};

}  // namespace headrace::HEADRACE_LEVEL
