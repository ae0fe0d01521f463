// Row sources that only rearrange channels.
#pragma once

#include "core/image.h"
#include "kernels/rows.h"
#include "kernels/simd.h"

namespace headrace::HEADRACE_ISA {

// Gives each of a row's first `channels` channels its own plane. The strides are in bytes.
void split_channels(const uint8_t* from, ptrdiff_t pixel_stride, ptrdiff_t channel_stride,
                    int channels, int width, const RowBuffer& to);

// A region of one frame of an array.
class ArrayRows final : public RowSource {
 public:
  // Reads the first `channels` channels.
  void open(const Pixels& pixels, int frame, Rect region, int channels);
  Row row(int y) override;
  std::optional<PackedRows> packed() const override;

 private:
  Pixels pixels_;  // its data starts at the region's corner
  Bytes array_;
  int width_ = 0;
  int channels_ = 0;
  RowBuffer planar_;
};

// Pillow's conversion from RGB to "L".
class GreyRows final : public RowSource {
 public:
  void open(RowSource& rgb, int width);
  Row row(int y) override;

 private:
  RowSource* rgb_ = nullptr;
  int width_ = 0;
  RowBuffer grey_;
};

// Grey as three equal channels.
class TripledRows final : public RowSource {
 public:
  explicit TripledRows(RowSource& grey) : grey_(grey) {}
  Row row(int y) override {
    const uint8_t* grey = grey_.row(y)[0];
    return {grey, grey, grey};
  }

 private:
  RowSource& grey_;
};

}  // namespace headrace::HEADRACE_ISA
