// The sizes, shapes and pixel views that all layers share.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <variant>

namespace headrace {

using Bytes = std::span<const uint8_t>;

constexpr int kMaxChannels = 4;  // of an 8-bit image; floats may have any number

template <class T>
constexpr T divide_up(T value, T step) {
  return (value + step - 1) / step;
}

template <class T>
constexpr T round_up(T value, T step) {
  return divide_up(value, step) * step;
}

struct Size {
  int height = 0;
  int width = 0;

  int64_t area() const { return int64_t{height} * width; }
  std::string text() const {
    return std::to_string(width) + " wide and " + std::to_string(height) + " high";
  }
  Size operator*(Size factor) const { return {height * factor.height, width * factor.width}; }
  bool operator==(const Size&) const = default;
};

inline Size divide_up(Size size, Size step) {
  return {divide_up(size.height, step.height), divide_up(size.width, step.width)};
}

struct Rect {
  int top = 0;
  int left = 0;
  int height = 0;
  int width = 0;

  int bottom() const { return top + height; }
  int right() const { return left + width; }
  Size size() const { return {height, width}; }
  Rect transposed() const { return {left, top, width, height}; }
  // The smallest rectangle that holds both.
  Rect joined(Rect other) const {
    const int y = std::min(top, other.top);
    const int x = std::min(left, other.left);
    return {y, x, std::max(bottom(), other.bottom()) - y, std::max(right(), other.right()) - x};
  }
  // The cells of a grid that this touches.
  Rect cells(Size cell) const {
    const int y = top / cell.height;
    const int x = left / cell.width;
    return {y, x, divide_up(bottom(), cell.height) - y, divide_up(right(), cell.width) - x};
  }
};

struct Shape {
  int frames = 0;  // 0 for a still image, which has no time axis
  Size size;
  int channels = 0;

  int frame_count() const { return frames > 0 ? frames : 1; }
  size_t frame_values() const { return static_cast<size_t>(size.area()) * channels; }
  size_t values() const { return frame_values() * frame_count(); }
  bool operator==(const Shape&) const = default;
};

enum class ValueType : uint8_t { uint8, uint16, int16, float32 };

// Somebody else's pixels, with any strides. Those are in bytes.
struct Pixels {
  const uint8_t* data = nullptr;
  Shape shape;
  ptrdiff_t frame_stride = 0;
  ptrdiff_t row_stride = 0;
  ptrdiff_t pixel_stride = 0;
  ptrdiff_t channel_stride = 0;
  ValueType type = ValueType::uint8;

  int value_bytes() const {
    if (type == ValueType::uint8) return 1;
    return type == ValueType::float32 ? 4 : 2;
  }
  // From the lowest byte to the highest.
  Bytes span() const {
    const uint8_t* lowest = data;
    const uint8_t* highest = data;
    for (const ptrdiff_t reach :
         {(shape.frame_count() - 1) * frame_stride, (shape.size.height - 1) * row_stride,
          (shape.size.width - 1) * pixel_stride, (shape.channels - 1) * channel_stride})
      (reach < 0 ? lowest : highest) += reach;
    return {lowest, highest + value_bytes()};
  }
};

// Pixels that need no decoding, and the EXIF orientation that they still need.
struct Decoded {
  Pixels pixels;
  int orientation = 1;
  bool converted = false;  // Python has applied Decode's mode, background and range
};
class Instances;
struct CompressedVideo;
using Input = std::variant<Bytes, Decoded, const Instances*, const CompressedVideo*>;

// An image as it is stored. It is made upright by a transposition or none, and then flips.
struct Origin {
  Shape shape;
  int orientation = 1;     // EXIF's, from 1 to 8
  bool as_floats = false;  // it is read and rendered as floats

  bool transposes() const { return orientation >= 5; }
  bool flips(bool vertical) const {
    return orientation % 4 == 3 || orientation % 4 == (vertical ? 0 : 2);
  }
  Origin upright() const {
    const auto [height, width] = shape.size;
    return {{shape.frames, transposes() ? Size{width, height} : shape.size, shape.channels},
            1,
            as_floats};
  }
};

}  // namespace headrace
