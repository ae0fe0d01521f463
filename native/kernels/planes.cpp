#include "kernels/planes.h"

namespace headrace::HEADRACE_LEVEL {
namespace {

using Tile = std::array<U8, kLaneBytes>;

}  // namespace

void Planes::reshape(Size size, int channels) {
  width_ = size.width;
  channels_ = channels;
  stride_ = round_up(size.width, kVectorBytes);
  bytes_.reserve(stride_ * channels * round_up(size.height, kLaneBytes) + kRowSlack);
}

void Planes::transpose(RowSource& source, Size source_size, int channels) {
  reshape({source_size.width, source_size.height}, channels);
  // A band of kVectorBytes source rows makes one vector of every line.
  const size_t stride = round_up(source_size.width, 64) | 64;
  uint8_t* band = band_.reserve(stride * kVectorBytes * channels);
  const auto band_row = [&](size_t channel, int y) {
    return band + (channel * kVectorBytes + y) * stride;
  };
  for (int top = 0; top < source_size.height; top += kVectorBytes) {
    for (int y = top; y < std::min(top + kVectorBytes, source_size.height); ++y) {
      const Row row = source.row(y);
      for (int c = 0; c < channels; ++c)
        std::copy_n(row[c], source_size.width, band_row(c, y - top));
    }
    for (int x = 0; x < source_size.width; x += kLaneBytes) {
      for (int c = 0; c < channels; ++c) {
        Tile tile;
        for (int n = 0; n < kLaneBytes; ++n) {
          tile[n] =
              load_lanes<U8>([&](int lane) { return band_row(c, lane * kLaneBytes + n) + x; });
        }
        tile = transposed(tile);
        for (int n = 0; n < kLaneBytes; ++n) store(line(c, x + n) + top, tile[n]);
      }
    }
  }
}

Row Planes::row(int y) {
  Row row{};
  for (int c = 0; c < channels_; ++c) row[c] = line(c, y);
  return row;
}

void Planes::put(int y, const Row& row) {
  for (int c = 0; c < channels_; ++c) std::copy_n(row[c], width_, line(c, y));
}

}  // namespace headrace::HEADRACE_LEVEL
