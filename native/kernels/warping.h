// What the warps share. They first join the source's channels into one word for each pixel, with a
// border around, so that an output pixel takes few loads, and no branch.
#pragma once

#include "kernels/floats.h"
#include "kernels/planes.h"
#include "plan/transform.h"

namespace headrace::HEADRACE_ISA {

// Writes whole vectors of words.
inline void join_row(const Planes& image, int y, uint32_t* words) {
  const auto line = [&](int c) { return image.line(std::min(c, image.channels() - 1), y); };
  const Row row = {line(0), line(1), line(2), line(3)};
  for (size_t x = 0, width = image.size().width; x < width; x += kInts) {
    const auto at = [&](int c) { return as<U32>(widen_to_ints(row[c] + x)) << 8 * c; };
    store(words + x, at(0) | at(1) | at(2) | at(3));
  }
}

inline void split_row(const uint32_t* __restrict words, size_t length, const Planes& out, int y) {
  for (int c = 0; c < out.channels(); ++c) {
    uint8_t* __restrict levels = out.line(c, y);
    for (size_t x = 0; x < length; ++x) levels[x] = words[x] >> 8 * c;
  }
}

inline F32 columns_from(size_t first) {
  static constexpr std::array<float, 16> kCounting = {0, 1, 2,  3,  4,  5,  6,  7,
                                                      8, 9, 10, 11, 12, 13, 14, 15};
  return load<F32>(kCounting.data()) + static_cast<float>(first);
}

// Maps an output row's pixel centres into the source, where the first pixel's centre is 0. They are
// clipped to one pixel beyond each end.
class Positions {
 public:
  Positions(const Transform& to_source, Size source, int y)
      : affine_(to_source.is_affine()), source_(source) {
    const Transform centred = to_source.then(Transform::shift(-0.5, -0.5));
    const Point first{0.5, y + 0.5};
    const double depth = to_source.depth(first);
    const Point start = to_source.undivided(first);
    horizontal_ = line(start.x - depth / 2, centred.horizontal.x);
    vertical_ = line(start.y - depth / 2, centred.horizontal.y);
    depth_ = line(depth, to_source.tilt.x);
  }

  F32 horizontal(F32 x) const { return along(x, horizontal_, source_.width); }
  F32 vertical(F32 x) const { return along(x, vertical_, source_.height); }

 private:
  struct Line {
    float start;
    float increment;

    F32 operator()(F32 x) const { return x * increment + start; }
  };

  static Line line(double start, double increment) {
    return {static_cast<float>(start), static_cast<float>(increment)};
  }

  // On the horizon, the quotient may be no number. larger() makes that -1.
  F32 along(F32 x, Line axis, int length) const {
    const F32 at = affine_ ? axis(x) : axis(x) / depth_(x);
    return smaller(larger(at, F32{} - 1.0F), F32{} + static_cast<float>(length));
  }

  bool affine_;
  Size source_;
  Line horizontal_;
  Line vertical_;
  Line depth_;
};

}  // namespace headrace::HEADRACE_ISA
