// Warps of floats. See Note [No-data values] in kernels/float_kernels.h.
#include <cmath>

#include "kernels/float_kernels.h"

namespace headrace::HEADRACE_ISA {
namespace {

// The 8-bit kernel warps each pixel's offset, as it does a mask of 32 bits. So the picks are
// exactly those of any mask beside the image.
template <class Warp>
void pick_as_mask(const FloatImage& image, Warp warp, Canvas& canvas, const FloatImage& out) {
  constexpr size_t kOffsetBytes = sizeof(uint32_t);
  canvas.image.reshape(image.size, kOffsetBytes);
  for (size_t byte = 0; byte < kOffsetBytes; ++byte) {
    uint8_t* __restrict plane = canvas.image.line(static_cast<int>(byte));
    for (uint32_t n = 0, area = image.size.area(); n < area; ++n) plane[n] = n >> 8 * byte;
  }
  warp.fill = as<Levels>(UINT32_MAX);
  apply(warp, canvas);
  const uint32_t width = image.size.width;
  std::vector<ptrdiff_t> offsets(out.size.width);
  for (int y = 0; y < out.size.height; ++y) {
    const Row bytes = PlaneRows(canvas.image, 0, 0).row(y);
    for (size_t x = 0; x < offsets.size(); ++x) {
      const auto n = as<uint32_t>(Levels{bytes[0][x], bytes[1][x], bytes[2][x], bytes[3][x]});
      offsets[x] = n == UINT32_MAX
                       ? kFill
                       : static_cast<ptrdiff_t>(n / width * image.row_stride + n % width);
    }
    for (int c = 0; c < out.channels; ++c) {
      const float* plane = image.line(c, 0);
      const float fill = warp.float_fill[c];
      float* to = out.line(c, y);
      for (const ptrdiff_t offset : offsets) *to++ = offset == kFill ? fill : plane[offset];
    }
  }
}

// The taps of one output pixel along one direction.
struct AxisTaps {
  std::array<FloatTaps::Tap, 4> taps{};
  size_t count = 0;
  bool is_whole = true;  // none lay outside the image

  void add(int position, double weight) {
    if (weight != 0) taps[count++] = {position, static_cast<float>(weight)};
  }
  std::span<const FloatTaps::Tap> all() const { return std::span(taps).first(count); }
};

// Where a position lies among the pixels' centres.
struct Between {
  int before;
  double fraction;

  // A quarter turn lands on centres, but for the rounding of its sine and cosine.
  explicit Between(double at) {
    constexpr double kRoundingError = 1e-7;
    before = static_cast<int>(at + 1.5 + kRoundingError) - 2;
    fraction = at - 0.5 - before;
    if (fraction < kRoundingError) fraction = 0;
  }
};

// As torchvision's, for which the image is surrounded by zeros.
AxisTaps fading_taps(double at, int length) {
  AxisTaps taps;
  taps.is_whole = at > -1 && at < length + 1;
  if (!taps.is_whole) return taps;
  const auto [before, fraction] = Between(at);
  for (const auto& [position, weight] : {std::pair(before, 1 - fraction), {before + 1, fraction}}) {
    if (position >= 0 && position < length) {
      taps.add(position, weight);
    } else if (weight != 0) {
      taps.is_whole = false;
    }
  }
  return taps;
}

// As Pillow's, which repeats the edge for a position within the image, and has no taps outside.
AxisTaps sharp_taps(double at, int length, Sampling filter) {
  AxisTaps taps;
  taps.is_whole = at >= 0 && at < length;
  if (!taps.is_whole) return taps;
  const Between between(at);
  const auto add = [&](int n, double weight) {
    taps.add(std::clamp(between.before + n, 0, length - 1), weight);
  };
  const double fraction = between.fraction;
  const double rest = 1 - fraction;
  if (filter == Sampling::bilinear) {
    add(0, rest);
    add(1, fraction);
  } else {  // Keys' cubic with a = -1
    add(-1, -fraction * rest * rest);
    add(0, rest * (1 + fraction * rest));
    add(1, fraction * (1 + fraction * rest));
    add(2, -fraction * fraction * rest);
  }
  return taps;
}

// Both directions' taps for one output pixel, which serve all its channels.
class PixelTaps {
 public:
  // With `blends`, the fill gets the weight of the taps that lay outside.
  PixelTaps(const AxisTaps& rows, const AxisTaps& columns, size_t row_stride, bool blends) {
    for (const auto& row : rows.all()) {
      for (const auto& column : columns.all()) {
        const float weight = row.weight * column.weight;
        taps_[count_++] = {row.position * row_stride + column.position, weight};
        cover_ += weight;
      }
    }
    fades_ = blends && !(rows.is_whole && columns.is_whole) && cover_ < 1;
  }

  float value(const float* plane, float fill) const {
    if (count_ == 0) return fill;
    float sum = 0;
    for (const auto& [offset, weight] : std::span(taps_).first(count_))
      sum += plane[offset] * weight;
    return fades_ ? sum * cover_ + fill * (1 - cover_) : sum;
  }

 private:
  struct Tap {
    size_t offset;
    float weight;
  };

  std::array<Tap, 16> taps_;
  size_t count_ = 0;
  float cover_ = 0;
  bool fades_;
};

// `find_taps(position, length)` serves both directions.
template <class Warp, class FindTaps>
void interpolate(const FloatImage& image, const Warp& warp, bool blends, FindTaps find_taps,
                 const FloatImage& out) {
  std::vector<float> fills(out.channels);
  for (int c = 0; c < out.channels; ++c) fills[c] = warp.float_fill[c];
  for (int y = 0; y < out.size.height; ++y) {
    for (int x = 0; x < out.size.width; ++x) {
      const Point at = warp.to_source({x + 0.5, y + 0.5});
      const PixelTaps taps(find_taps(at.y, image.size.height), find_taps(at.x, image.size.width),
                           image.row_stride, blends);
      for (int c = 0; c < out.channels; ++c)
        out.line(c, y)[x] = taps.value(image.line(c, 0), fills[c]);
    }
  }
}

}  // namespace

void warp(const FloatImage& image, const effect::Warp& warp, Canvas& scratch,
          const FloatImage& out) {
  if (!warp.bilinear) return pick_as_mask(image, warp, scratch, out);
  interpolate(image, warp, warp.fill.has_value(), fading_taps, out);
}

void warp(const FloatImage& image, const effect::PillowWarp& warp, Canvas& scratch,
          const FloatImage& out) {
  if (warp.filter == Sampling::nearest) return pick_as_mask(image, warp, scratch, out);
  const auto find_taps = [&](double at, int length) { return sharp_taps(at, length, warp.filter); };
  interpolate(image, warp, false, find_taps, out);
}

}  // namespace headrace::HEADRACE_ISA
