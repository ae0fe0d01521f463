// A whole planar image, for work that can't be done one row at a time.
#pragma once

#include <cstdint>

#include "core/image.h"
#include "core/memory.h"
#include "kernels/rows.h"
#include "kernels/simd.h"

namespace headrace::HEADRACE_ISA {

// A plane's rows lie end to end, and after them is slack that kernels may read and write.
class Planes final : public RowSink {
 public:
  void reshape(Size size, int channels);
  // Becomes the transpose of `source`, which is of `source_size`.
  void transpose(RowSource& source, Size source_size, int channels);
  void put(int y, const Row& row) override;

  Size size() const { return size_; }
  size_t area() const { return size_.area(); }
  int channels() const { return channels_; }
  int colours() const { return channels_ >= 3 ? 3 : 1; }  // the channels without alpha
  uint8_t* line(int channel, int y = 0) const {
    return bytes_.data() + channel * plane_bytes_ + static_cast<size_t>(y) * size_.width;
  }

 private:
  Scratch<uint8_t> bytes_;
  Scratch<uint8_t> band_;
  Size size_;
  int channels_ = 0;
  size_t plane_bytes_ = 0;
};

// Reads the part of a Planes image that starts at (top, left).
class PlaneRows final : public RowSource {
 public:
  PlaneRows(const Planes& planes, int top, int left) : planes_(&planes), top_(top), left_(left) {}
  Row row(int y) override;

 private:
  const Planes* planes_;
  int top_;
  int left_;
};

}  // namespace headrace::HEADRACE_ISA
