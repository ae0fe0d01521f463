// Images travel between kernels one planar row at a time, so that they stay in the cache.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "core/image.h"
#include "core/memory.h"

namespace headrace {

// Kernels work in whole vectors, so they may read this far past the end of a row.
constexpr int kRowSlack = 128;

using Row = std::array<const uint8_t*, kMaxChannels>;

// Rows whose channels lie side by side, in memory that has no slack.
struct PackedRows {
  const uint8_t* data;
  ptrdiff_t row_stride;
  ptrdiff_t pixel_stride;
};

class RowSource {
 public:
  virtual ~RowSource() = default;
  // Valid until the next call. Any order works, and top to bottom is fastest.
  virtual Row row(int y) = 0;
  // The same pixels without a copy, if they are stored that way.
  virtual std::optional<PackedRows> packed() const { return std::nullopt; }
};

class RowSink {
 public:
  virtual ~RowSink() = default;
  virtual void put(int y, const Row& row) = 0;
};

// Room for one row, which kernels may also write past.
class RowBuffer {
 public:
  void reserve(int width, int channels = kMaxChannels) {
    stride_ = round_up(width, 64) + kRowSlack;
    bytes_.reserve(stride_ * channels);
    channels_ = channels;
  }
  uint8_t* operator[](int channel) const { return bytes_.data() + channel * stride_; }
  Row row() const {
    Row row{};
    for (int c = 0; c < channels_; ++c) row[c] = (*this)[c];
    return row;
  }

 private:
  Scratch<uint8_t> bytes_;
  size_t stride_ = 0;
  int channels_ = 0;
};

}  // namespace headrace
