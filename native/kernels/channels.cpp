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

}  // namespace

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
  const uint8_t* from = pixels_.data + y * pixels_.row_stride;
  const ptrdiff_t stride = pixels_.pixel_stride;
  const int width = width_;
  const bool interleaved_rgb = channels_ == 3 && pixels_.channel_stride == 1;
  if (interleaved_rgb && stride == 3) {
    split_rgb<3>(from, width, planar_[0], planar_[1], planar_[2]);
  } else if (interleaved_rgb && stride == 4) {
    split_rgb<4>(from, width, planar_[0], planar_[1], planar_[2]);
  } else {
    for (int c = 0; c < channels_; ++c, from += pixels_.channel_stride) {
      uint8_t* to = planar_[c];
      if (stride == 1) {
        std::copy_n(from, width, to);
      } else {
        for (int x = 0; x < width; ++x) to[x] = from[x * stride];
      }
    }
  }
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
