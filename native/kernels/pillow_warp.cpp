// Warps, as Pillow's Image.transform() does them. A pixel whose centre maps outside the source gets
// the fill. For any other, taps beyond the edge repeat it.
//
// A lane holds four joined pixels, so one load brings a row of an output pixel's taps. The filters
// then work on two channels in each word.
#include <cmath>
#include <cstdlib>

#include "kernels/effects.h"
#include "kernels/shear.h"
#include "kernels/warp_weights.h"
#include "kernels/warping.h"

namespace headrace::HEADRACE_ISA {
namespace {

constexpr int kBorder = 3;  // a position is up to one pixel outside, and its taps two more

// Whether Pillow finds nearest neighbours with 16 fractional bits, whose rounding moves many.
bool has_fixed_positions(const effect::PillowWarp& warp) {
  const Transform& map = warp.to_source;
  if (!map.is_affine() || (map.horizontal.y == 0 && map.vertical.x == 0)) return false;
  const auto fits = [&](int x, int y) {
    const Point at = map({static_cast<double>(x), static_cast<double>(y)});
    return std::max(std::abs(at.x), std::abs(at.y)) < 32768;
  };
  const auto [height, width] = warp.size;
  return fits(0, 0) && fits(width, 0) && fits(0, height) && fits(width, height);
}

// It wraps around beyond the image, where nothing depends on it.
uint32_t to_fixed(double value) { return static_cast<int64_t>(std::floor(value * 65536 + 0.5)); }

class Warping {
 public:
  Warping(const effect::PillowWarp& warp, Canvas& canvas)
      : warp_(warp),
        source_(canvas.image.size()),
        stride_(source_.width + 2 * kBorder),
        length_(round_up(warp.size.width, kInts)),
        fixed_(warp.filter == Sampling::nearest && has_fixed_positions(warp)) {
    const size_t words = static_cast<size_t>(stride_) * (source_.height + 2 * kBorder) + kInts;
    row_ = canvas.words.reserve(length_ + words);
    uint32_t* corner = row_ + length_ + kBorder * stride_ + kBorder;
    for (int y = -kBorder; y < source_.height + kBorder; ++y) {
      uint32_t* line = corner + y * stride_;
      join_row(canvas.image, std::clamp(y, 0, source_.height - 1), line);
      std::fill_n(line - kBorder, kBorder, line[0]);
      std::fill_n(line + source_.width, kBorder, line[source_.width - 1]);
    }
    corner_ = corner;
  }

  void make_row(int y, const Planes& out) const {
    if (warp_.filter == Sampling::bicubic) {
      filter<4>(y);
    } else if (warp_.filter == Sampling::bilinear) {
      filter<2>(y);
    } else {
      fixed_ ? pick_at_fixed_positions(y) : pick(y);
    }
    split_row(row_, length_, out, y);
  }

 private:
  U32 fill() const { return U32{} + as<uint32_t>(warp_.fill); }
  I32 offsets_of(I32 x, I32 y) const { return y * static_cast<int>(stride_) + x; }
  static I32 floor_of(F32 at) { return truncated(at + 1.0F) - 1; }

  I32 is_inside(F32 x, F32 y) const {
    return (x >= -0.5F) & (x < static_cast<float>(source_.width) - 0.5F) & (y >= -0.5F) &
           (y < static_cast<float>(source_.height) - 0.5F);
  }

  U32 picked(I32 x, I32 y) const {
    const I32 inside = (x >= 0) & (x < source_.width) & (y >= 0) & (y < source_.height);
    const auto offsets = as<std::array<int, kInts>>(offsets_of(x & inside, y & inside));
    std::array<uint32_t, kInts> pixels;
    for (size_t n = 0; n < kInts; ++n) pixels[n] = corner_[offsets[n]];
    return inside != 0 ? as<U32>(pixels) : fill();
  }

  void pick(int y) const {
    const Positions positions(warp_.to_source, source_, y);
    for (size_t x = 0; x < length_; x += kInts) {
      const F32 columns = columns_from(x);
      store(row_ + x, picked(floor_of(positions.horizontal(columns) + 0.5F),
                             floor_of(positions.vertical(columns) + 0.5F)));
    }
  }

  void pick_at_fixed_positions(int y) const {
    const Transform& map = warp_.to_source;
    const Point first = map({0.5, 0.5});
    const uint32_t left = to_fixed(first.x) + y * to_fixed(map.vertical.x);
    const uint32_t top = to_fixed(first.y) + y * to_fixed(map.vertical.y);
    const uint32_t x_increment = to_fixed(map.horizontal.x);
    const uint32_t y_increment = to_fixed(map.horizontal.y);
    for (size_t x = 0; x < length_; x += kInts) {
      const auto columns = as<U32>(truncated(columns_from(x)));
      store(row_ + x, picked(as<I32>(columns * x_increment + left) >> 16,
                             as<I32>(columns * y_increment + top) >> 16));
    }
  }

  template <int kTaps>
  void filter(int y) const {
    const Positions positions(warp_.to_source, source_, y);
    for (size_t x = 0; x < length_; x += kInts) {
      const F32 columns = positions.horizontal(columns_from(x));
      const F32 rows = positions.vertical(columns_from(x));
      store(row_ + x, is_inside(columns, rows) != 0 ? filtered<kTaps>(columns, rows) : fill());
    }
  }

  template <int kTaps>
  [[gnu::always_inline]] U32 filtered(F32 x, F32 y) const {
    constexpr int kBefore = WarpWeights<kTaps>::kBefore;
    const I32 left = floor_of(x);
    const I32 top = floor_of(y);
    const WarpWeights<kTaps> horizontal(larger(x - to_floats(left), F32{}));
    const WarpWeights<kTaps> vertical(larger(y - to_floats(top), F32{}));
    const auto offsets = as<std::array<int, kInts>>(offsets_of(left - kBefore, top - kBefore));
    std::array<Halves<I16>, kTaps> rows;  // the even channels, and the odd ones
#pragma GCC unroll 4
    for (int row = 0; row < kTaps; ++row) {
      const uint32_t* first = corner_ + row * stride_;
      std::array<U16, 4> taps;
#pragma GCC unroll 4
      for (int n = 0; n < 4; ++n) {
        taps[n] = load_lanes<U16>([&](int lane) { return first + offsets[4 * lane + n]; });
      }
      taps = transposed(taps);
      rows[row] = {
          horizontal.weigh([&](int n) { return as<I16>((taps[n] & 255) << kWarpFractionBits); }),
          horizontal.weigh([&](int n) { return as<I16>(taps[n] >> 8 << kWarpFractionBits); })};
    }
    const auto levels = [](I16 sums) {
      return smaller(larger(sums >> kWarpFractionBits, I16{}), shorts(255));
    };
    return as<U32>(as<U16>(levels(vertical.weigh([&](int n) { return rows[n].low; }))) |
                   as<U16>(levels(vertical.weigh([&](int n) { return rows[n].high; }))) << 8);
  }

  const effect::PillowWarp& warp_;
  Size source_;
  ptrdiff_t stride_;
  size_t length_;
  bool fixed_;
  uint32_t* row_;
  const uint32_t* corner_;  // the source's first pixel
};

}  // namespace

void apply(const effect::PillowWarp& warp, Canvas& canvas) {
  if (try_as_shear(warp, canvas)) return;
  const Warping warping(warp, canvas);
  const Planes& next = canvas.start_next(warp.size, canvas.image.channels());
  for (int y = 0; y < warp.size.height; ++y) warping.make_row(y, next);
  canvas.move_on();
}

}  // namespace headrace::HEADRACE_ISA
