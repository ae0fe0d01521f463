#include "kernels/planes.h"

namespace headrace::HEADRACE_LEVEL {
namespace {

using Tile = std::array<U8, kLaneBytes>;

// Transposes each lane's 16 x 16 bytes. Zipping row n with row n + 8 rotates the 8 bits of a byte's
// (row, column) by one, so four rounds swap the two.
[[gnu::always_inline]] inline Tile transpose_tile(Tile tile) {
#pragma GCC unroll 4
  for (int round = 0; round < 4; ++round) {
    Tile next;
#pragma GCC unroll 8
    for (size_t n = 0; n < 8; ++n) {
      const auto zipped = zip<1>(tile[n], tile[n + 8]);
      next[2 * n] = zipped.low;
      next[2 * n + 1] = zipped.high;
    }
    tile = next;
  }
  return tile;
}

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
        tile = transpose_tile(tile);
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
