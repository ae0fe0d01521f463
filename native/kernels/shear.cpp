// Most of the policies' warps only slide each row, or each column, along itself. All pixels of a
// row then share their weights, and their taps lie side by side in the planes.
#include "kernels/shear.h"

#include <cmath>

#include "kernels/warp_weights.h"

namespace headrace::HEADRACE_ISA {
namespace {

constexpr int kBorder = 2;

// The outputs along one direction whose centres lie within the source. Output n is at n + `offset`.
struct Inside {
  Inside(double offset, int length) {
    const auto clipped = [&](double at) {
      return static_cast<int>(std::clamp<double>(std::ceil(at), 0, length));
    };
    first = clipped(-0.5 - offset);
    end = clipped(length - 0.5 - offset);
    if (first == end) return;
    const double whole = std::floor(offset);
    shift = static_cast<int>(whole);
    fraction = static_cast<float>(offset - whole);
  }

  int first;
  int end;
  int shift = 0;
  float fraction = 0;
};

// `line(n)` is where the levels of tap n start. It writes whole vectors.
template <int kTaps, class Line>
void filter_line(const WarpWeights<kTaps>& weights, Line line, int count, uint8_t* out) {
  for (int x = 0; x < count; x += kVectorBytes) {
    const auto taps = [&](int n) { return zip<1>(load<I16>(line(n) + x), I16{}); };
    const I16 low = weights.weigh([&](int n) { return taps(n).low << kWarpFractionBits; });
    const I16 high = weights.weigh([&](int n) { return taps(n).high << kWarpFractionBits; });
    store(out + x, pack(low >> kWarpFractionBits, high >> kWarpFractionBits));
  }
}

// Row y is read from `origin` + `slope` * (y + 0.5) further right.
template <int kTaps>
void slide_rows(double origin, double slope, const Levels& fill, Canvas& canvas) {
  const Planes& image = canvas.image;
  const Planes& next = canvas.start_next(image.size(), image.channels());
  const int width = image.size().width;
  auto* row = reinterpret_cast<uint8_t*>(canvas.words.reserve(width / 4 + kVectorBytes)) + kBorder;
  for (int y = 0; y < image.size().height; ++y) {
    const Inside inside(origin + slope * (y + 0.5), width);
    const WarpWeights<kTaps> weights(F32{} + inside.fraction);
    for (int c = 0; c < image.channels(); ++c) {
      const uint8_t* levels = image.line(c, y);
      std::fill_n(row - kBorder, kBorder, levels[0]);
      std::copy_n(levels, width, row);
      std::fill_n(row + width, kBorder, levels[width - 1]);
      const uint8_t* taps = row + (inside.first + inside.shift - WarpWeights<kTaps>::kBefore);
      uint8_t* out = next.line(c, y);
      filter_line(
          weights, [&](int n) { return taps + n; }, inside.end - inside.first, out + inside.first);
      std::fill(out, out + inside.first, fill[c]);
      std::fill(out + inside.end, out + width, fill[c]);
    }
  }
  canvas.move_on();
}

template <int kTaps>
void shift_vertically(double offset, const Levels& fill, Canvas& canvas) {
  const Planes& image = canvas.image;
  const Planes& next = canvas.start_next(image.size(), image.channels());
  const int height = image.size().height;
  const Inside inside(offset, height);
  const WarpWeights<kTaps> weights(F32{} + inside.fraction);
  for (int c = 0; c < image.channels(); ++c) {
    for (int y = inside.first; y < inside.end; ++y) {
      std::array<const uint8_t*, kTaps> lines;
      for (int n = 0; n < kTaps; ++n) {
        const int from = y + inside.shift + n - WarpWeights<kTaps>::kBefore;
        lines[n] = image.line(c, std::clamp(from, 0, height - 1));
      }
      filter_line(weights, [&](int n) { return lines[n]; }, image.size().width, next.line(c, y));
    }
    std::fill(next.line(c), next.line(c, inside.first), fill[c]);
    std::fill(next.line(c, inside.end), next.line(c, height), fill[c]);
  }
  canvas.move_on();
}

void transpose(Canvas& canvas) {
  PlaneRows rows(canvas.image, 0, 0);
  canvas.next.transpose(rows, canvas.image.size(), canvas.image.channels());
  canvas.move_on();
}

template <int kTaps>
bool try_with_taps(const Transform& map, const Levels& fill, Canvas& canvas) {
  if (map.horizontal.y == 0 && map.origin.y == 0) {
    slide_rows<kTaps>(map.origin.x, map.vertical.x, fill, canvas);
  } else if (map.vertical.x != 0 || map.origin.x != 0) {
    return false;
  } else if (map.horizontal.y == 0) {
    shift_vertically<kTaps>(map.origin.y, fill, canvas);
  } else {
    transpose(canvas);
    slide_rows<kTaps>(map.origin.y, map.horizontal.y, fill, canvas);
    transpose(canvas);
  }
  return true;
}

}  // namespace

bool try_as_shear(const effect::PillowWarp& warp, Canvas& canvas) {
  const Transform& map = warp.to_source;
  if (warp.filter == Sampling::nearest || warp.size != canvas.image.size() || !map.is_affine() ||
      map.horizontal.x != 1 || map.vertical.y != 1) {
    return false;
  }
  return warp.filter == Sampling::bicubic ? try_with_taps<4>(map, warp.fill, canvas)
                                          : try_with_taps<2>(map, warp.fill, canvas);
}

}  // namespace headrace::HEADRACE_ISA
