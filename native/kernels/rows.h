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

// Rows whose channels are interleaved.
struct PackedRows {
  const uint8_t* data;
  ptrdiff_t row_stride;
  ptrdiff_t pixel_stride;
  Bytes array;  // all that may be read: there is no slack around it
};

// Rows to be written, with each channel in its own plane.
struct PlanarRows {
  uint8_t* data;
  ptrdiff_t row_stride;
  size_t channel_stride;

  uint8_t* line(ptrdiff_t y, size_t channel = 0) const {
    return data + y * row_stride + channel * channel_stride;
  }
  PlanarRows from(int y, bool upwards) const {
    return {line(y), upwards ? -row_stride : row_stride, channel_stride};
  }
};

class RowSource {
 public:
  virtual ~RowSource() = default;
  // Valid until the next call. Rows may be skipped or repeated, but a decoder can't go back up.
  virtual Row row(int y) = 0;
  // The same pixels without a copy, if they are stored interleaved.
  virtual std::optional<PackedRows> packed() const { return std::nullopt; }
};

class RowSink {
 public:
  virtual ~RowSink() = default;
  virtual void put(int y, const Row& row) = 0;
  // Where the rows end up, if put() only copies them there. That memory has no slack.
  virtual std::optional<PlanarRows> planar() const { return std::nullopt; }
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
