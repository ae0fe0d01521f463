#include "kernels/channels.h"

namespace headrace::HEADRACE_ISA {
namespace {

// With the stride a constant, compilers vectorise this.
template <ptrdiff_t kStride>
void split_rgb(const uint8_t* __restrict from, int width, uint8_t* __restrict red,
               uint8_t* __restrict green, uint8_t* __restrict blue) {
  for (int x = 0; x < width; ++x) {
    red[x] = from[kStride * x];
    green[x] = from[kStride * x + 1];
    blue[x] = from[kStride * x + 2];
  }
}

// A stride of 0 stands for any.
template <ptrdiff_t kStride>
void pick_channel(const uint8_t* __restrict from, ptrdiff_t stride, int width,
                  uint8_t* __restrict to) {
  for (int x = 0; x < width; ++x) to[x] = from[(kStride > 0 ? kStride : stride) * x];
}

}  // namespace

void split_channels(const uint8_t* from, ptrdiff_t pixel_stride, ptrdiff_t channel_stride,
                    int channels, int width, const RowBuffer& to) {
  if (channels == 3 && channel_stride == 1 && (pixel_stride == 3 || pixel_stride == 4)) {
    return (pixel_stride == 3 ? split_rgb<3> : split_rgb<4>)(from, width, to[0], to[1], to[2]);
  }
  const auto pick = pixel_stride == 1   ? pick_channel<1>
                    : pixel_stride == 2 ? pick_channel<2>
                    : pixel_stride == 4 ? pick_channel<4>
                                        : pick_channel<0>;
  for (int c = 0; c < channels; ++c) pick(from + c * channel_stride, pixel_stride, width, to[c]);
}

void ArrayRows::open(const Pixels& pixels, int frame, Rect region, int channels) {
  pixels_ = pixels;
  array_ = pixels.span();
  pixels_.data += frame * pixels.frame_stride + region.top * pixels.row_stride +
                  region.left * pixels.pixel_stride;
  width_ = region.width;
  channels_ = channels;
  planar_.reserve(width_, channels);
}

Row ArrayRows::row(int y) {
  split_channels(pixels_.data + y * pixels_.row_stride, pixels_.pixel_stride,
                 pixels_.channel_stride, channels_, width_, planar_);
  return planar_.row();
}

std::optional<PackedRows> ArrayRows::packed() const {
  const ptrdiff_t stride = pixels_.pixel_stride;
  if (pixels_.channel_stride != 1 || stride < channels_ || stride > kMaxChannels) return {};
  return PackedRows{pixels_.data, pixels_.row_stride, stride, array_};
}

void GreyRows::open(RowSource& rgb, int width) {
  rgb_ = &rgb;
  width_ = width;
  grey_.reserve(width, 1);
}

Row GreyRows::row(int y) {
  const auto [red, green, blue, unused] = rgb_->row(y);
  uint8_t* grey = grey_[0];
  for (int x = 0, width = width_; x < width; ++x) {
    grey[x] = (red[x] * 19595 + green[x] * 38470 + blue[x] * 7471 + 32768) >> 16;
  }
  return {grey};
}

}  // namespace headrace::HEADRACE_ISA
