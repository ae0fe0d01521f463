#include "codecs/png/colours.h"

#include "kernels/channels.h"

namespace headrace::HEADRACE_ISA {

void PngColours::open(const png::Header& header, int width) {
  header_ = &header;
  width_ = width;
  levels_.reserve(width);
  made_.reserve(width, 3);
  if (header.depth == 16) low_bytes_.reserve(width);
  if (header.options->alpha == Alpha::add) std::fill_n(made_[0], width, 255);
  if (!header.is_indexed || header.options->is_mask) return;
  looked_up_.reserve(size_t{4} * width);
  palette_.fill({0, 0, 0, 255});
  for (size_t n = 0; n < header.palette.size(); ++n) palette_[n / 3][n % 3] = header.palette[n];
  for (size_t n = 0; n < header.palette_alphas.size(); ++n)
    palette_[n][3] = header.palette_alphas[n];
}

Row PngColours::levels(const uint8_t* stored, bool with_alpha) {
  const png::Header& header = *header_;
  const size_t width = width_;
  const int count = header.colours + (with_alpha && header.has_alpha ? 1 : 0);
  const size_t pixel_bytes = header.pixel_bytes();
  if (pixel_bytes == 1 && header.colours == 1) return {stored};
  if (header.is_indexed) {
    uint8_t* pixels = looked_up_.data();
#pragma GCC unroll 4
    for (size_t x = 0; x < width; ++x) store(pixels + 4 * x, palette_[stored[x]]);
    split_channels(pixels, 4, 1, count, width_, levels_);
    return levels_.row();
  }
  split_channels(stored, header.pixel_bytes(), header.depth / 8, count, width_, levels_);
  if (header.depth == 16 && !header.options->deep_levels.empty()) {
    const uint8_t* table = header.options->deep_levels.data();
    for (int c = 0; c < header.colours; ++c, stored += 2) {
      uint8_t* to = levels_[c];
      for (size_t x = 0; x < width; ++x)
        to[x] = table[__builtin_bswap16(load<uint16_t>(stored + x * pixel_bytes))];
    }
  }
  return levels_.row();
}

Row PngColours::low_bytes(const uint8_t* stored) {
  split_channels(stored + 1, header_->pixel_bytes(), 2, header_->samples, width_, low_bytes_);
  return low_bytes_.row();
}

Row PngColours::channels(const uint8_t* stored) {
  const png::Header& header = *header_;
  const DecodeOptions& options = *header.options;
  if (options.is_mask && header.depth == 16)
    return {low_bytes(stored)[0], levels(stored, false)[0]};
  const bool blends = header.has_alpha && !options.background.empty();
  Row row = levels(stored, blends || options.alpha != Alpha::drop);
  const uint8_t* alpha = header.has_alpha ? row[header.colours] : made_[0];
  if (header.colours == 1 && header.origin.shape.channels >= 3) row[1] = row[2] = row[0];
  row[3] = alpha;
  if (blends) put_on_background(row, alpha);
  return row;
}

void PngColours::put_on_background(Row& row, const uint8_t* alpha) {
  const std::vector<uint8_t>& background = header_->options->background;
  for (int c = 0; c < header_->origin.shape.channels; ++c) {
    const uint16_t under = background[c % background.size()];
    const auto blend = [&](int x) {
      const auto weight = as<U16>(widen_to_shorts(alpha + x));
      return as<I16>(
          (as<U16>(widen_to_shorts(row[c] + x)) * weight + under * (255 - weight) + 127) / 255);
    };
    for (int x = 0; x < width_; x += kVectorBytes)
      store(made_[c] + x, narrow(blend(x), blend(x + kShorts)));
    row[c] = made_[c];
  }
}

}  // namespace headrace::HEADRACE_ISA
