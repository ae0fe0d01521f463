#include "kernels/planes.h"

namespace headrace::HEADRACE_ISA {

void Planes::reshape(Size size, int channels) {
  size_ = size;
  channels_ = channels;
  // An odd number of cache lines keeps the planes in different sets of the cache.
  plane_bytes_ = round_up<size_t>(area() + kRowSlack, 64) | 64;
  bytes_.reserve(plane_bytes_ * channels);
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
    const int rows = std::min(kVectorBytes, source_size.height - top);
    for (int y = top; y < top + rows; ++y) {
      const Row row = source.row(y);
      for (int c = 0; c < channels; ++c)
        std::copy_n(row[c], source_size.width, band_row(c, y - top));
    }
    for (int x = 0; x < source_size.width; x += kLaneBytes) {
      for (int c = 0; c < channels; ++c) {
        std::array<U8, kLaneBytes> tile;
        for (int n = 0; n < kLaneBytes; ++n) {
          tile[n] =
              load_lanes<U8>([&](int lane) { return band_row(c, lane * kLaneBytes + n) + x; });
        }
        tile = transposed(tile);
        for (int n = 0; n < std::min(kLaneBytes, source_size.width - x); ++n) {
          uint8_t* to = line(c, x + n) + top;
          if (rows == kVectorBytes) {
            store(to, tile[n]);
          } else {
            std::memcpy(to, &tile[n], rows);
          }
        }
      }
    }
  }
}

void Planes::put(int y, const Row& row) {
  for (int c = 0; c < channels_; ++c) std::copy_n(row[c], size_.width, line(c, y));
}

Row PlaneRows::row(int y) {
  Row row{};
  for (int c = 0; c < planes_->channels(); ++c) row[c] = planes_->line(c, top_ + y) + left_;
  return row;
}

}  // namespace headrace::HEADRACE_ISA
