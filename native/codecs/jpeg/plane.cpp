#include "codecs/jpeg/plane.h"

#include <bit>

namespace headrace::HEADRACE_ISA {
namespace {

// Blocks in a band: enough to repay caching a component's tables, and few enough to stay cached.
constexpr int kBandBlocks = 512;
constexpr int kNone = -1;

}  // namespace

void Plane::open(BlockSource& source, int component, const jpeg::Quantizers& quantizers,
                 const jpeg::ComponentCover& cover, Stopwatch& stopwatch) {
  source_ = &source;
  stopwatch_ = &stopwatch;
  component_ = component;
  cover_ = cover;
  const auto [height, width] = cover.block_size;
  left_ = cover.blocks.left * width;
  height_bits_ = std::countr_zero(static_cast<unsigned>(height));
  is_reduced_ = cover.block_size.area() < jpeg::kBlockValues;
  is_reduced_ ? reduced_idct_.prepare(quantizers, cover) : idct_.prepare(quantizers);

  band_rows_ = std::min(divide_up(kBandBlocks, cover.blocks.width), cover.blocks.height);
  const int line = round_up(band_rows_ * cover.blocks.width, kShorts) * width;
  // An odd number of cache lines spreads the lines over the cache's sets.
  line_stride_ = round_up(line + (is_reduced_ ? kShorts : 0), 64) | 64;
  strips_.reserve(bands_.size() * height * line_stride_ + kRowSlack);
  bands_.fill(kNone);
  recent_row_ = kNone;
  upsampled_.reserve(cover.blocks.width * width * cover.upsampling.width + kRowSlack, 1);
}

const uint8_t* Plane::upsampled(int y, int x) {
  const auto [down, across] = cover_.upsampling;
  const int count =
      std::min(cover_.blocks.right() * cover_.block_size.width, cover_.samples.width) - left_;
  uint8_t* out = upsampled_[0];
  if (cover_.smooth && down == 2) {
    const bool far_is_above = y % 2 == 0;
    // The upper row is asked for first, since the source can't go back.
    const uint8_t* upper = samples(std::max(y - 1, 0) / 2);
    const uint8_t* lower = samples(std::min((y + 1) / 2, cover_.samples.height - 1));
    const uint8_t* near = far_is_above ? lower : upper;
    const uint8_t* far = far_is_above ? upper : lower;
    across == 2 ? upsampler_.double_row(near, far, count, out)
                : blend_rows(near, far, far_is_above, count, out);
  } else if (cover_.smooth) {
    upsampler_.double_row(samples(y), nullptr, count, out);
  } else {
    repeat_samples(samples(y / down), across, count, out);
  }
  return out + (x - across * left_);
}

void Plane::seek(int row) {
  const int band = row / band_rows_;
  uint8_t* strip = strips_.data() + line_stride_ * cover_.block_size.height * (band % 2);
  if (bands_[band % 2] != band) {
    stopwatch_->lap(Stage::transform);
    const int top = cover_.blocks.top + band * band_rows_;
    next_group_ = strip;
    source_->decode(component_, top, std::min(top + band_rows_, cover_.blocks.bottom()), *this);
    bands_[band % 2] = band;
    stopwatch_->lap(Stage::decode);
  }
  recent_row_ = row;
  recent_line_ =
      strip + ptrdiff_t{row % band_rows_} * cover_.blocks.width * cover_.block_size.width;
}

void Plane::put(Coefficients& group) {
  is_reduced_ ? reduced_idct_.run(group, next_group_, line_stride_)
              : idct_.run(group, next_group_, line_stride_);
  next_group_ += ptrdiff_t{kShorts} * cover_.block_size.width;
}

}  // namespace headrace::HEADRACE_ISA
