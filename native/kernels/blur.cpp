// Effects that mix each pixel with its neighbours.
#include <cmath>
#include <vector>

#include "kernels/effects.h"
#include "kernels/floats.h"
#include "plan/axis.h"

namespace headrace::HEADRACE_ISA {
namespace {

// The weights, from the middle outwards. Those beyond 3.5 sigma are left out, because they add up
// to an eighth of a level at most.
std::vector<float> gaussian_weights(int length, double sigma) {
  const auto radius = static_cast<size_t>(std::min<double>(length >> 1, 3.5 * sigma + 0.5));
  std::vector<float> weights(radius + 1, 1);
  double sum = 1;
  for (size_t n = 1; n <= radius; ++n) {
    const double sigmas = static_cast<double>(n) / sigma;
    weights[n] = static_cast<float>(std::exp(-0.5 * sigmas * sigmas));
    sum += 2.0 * weights[n];
  }
  for (float& weight : weights) weight = static_cast<float>(weight / sum);
  return weights;
}

// kShorts weighted sums. `line(n)` is where the values at a distance of n start.
template <class Line>
[[gnu::always_inline]] inline Halves<F32> weigh(std::span<const float> weights, Line line) {
  Halves<F32> sums{load<F32>(line(0)) * weights[0], load<F32>(line(0) + kInts) * weights[0]};
  for (ptrdiff_t n = 1; n < std::ssize(weights); ++n) {
    sums.low += (load<F32>(line(-n)) + load<F32>(line(n))) * weights[n];
    sums.high += (load<F32>(line(-n) + kInts) + load<F32>(line(n) + kInts)) * weights[n];
  }
  return sums;
}

// `line` has room on both sides for the reflections.
void blur_horizontally(std::span<const float> weights, float* line, int width, uint8_t* out) {
  for (int n = 1; n < std::ssize(weights); ++n) {
    line[-n] = line[fold(-n, width, Sampling::reflect)];
    line[width - 1 + n] = line[fold(width - 1 + n, width, Sampling::reflect)];
  }
  for (int x = 0; x < width; x += kShorts) {
    const auto blurred = weigh(weights, [&](ptrdiff_t n) { return line + x + n; });
    const I16 levels = narrow(rounded(blurred.low), rounded(blurred.high));
    store(out + x, narrow(levels, levels));
  }
}

// The mean of the 3 x 3 pixels around each pixel, with the middle one counted five times.
U8 smoothed(const uint8_t* levels, ptrdiff_t width) {
  const auto middle = zip<1>(load<U16>(levels), U16{});
  Halves<U16> sums{middle.low * 4 + 6, middle.high * 4 + 6};
#pragma GCC unroll 9
  for (ptrdiff_t n = 0; n < 9; ++n) {
    const auto neighbours = zip<1>(load<U16>(levels + (n / 3 - 1) * width + n % 3 - 1), U16{});
    sums.low += neighbours.low;
    sums.high += neighbours.high;
  }
  const auto thirteenth = as<U16>(shorts(divide_up(65536, 13)));
  return pack(as<I16>(multiply_high(sums.low, thirteenth)),
              as<I16>(multiply_high(sums.high, thirteenth)));
}

// A mean of neighbours along one direction, in which the two outermost count only in part.
class Box {
 public:
  static constexpr int kRounds = 3;

  // The rounds' variances add up to sigma squared (Gwosdek and others, 2011).
  explicit Box(float sigma) {
    const float variance = sigma * sigma / kRounds;
    const float whole = std::floor((std::sqrt(12 * variance + 1) - 1) / 2);
    const float part = (2 * whole + 1) * (whole * (whole + 1) - 3 * variance) /
                       (6 * (variance - (whole + 1) * (whole + 1)));
    radius_ = static_cast<int>(whole);
    inner_ = static_cast<uint32_t>(static_cast<float>(kOne) / ((whole + part) * 2 + 1));
    outer_ = (kOne - (2 * radius_ + 1) * inner_) / 2;
  }

  int reach() const { return radius_ + 1; }

  // `line(n)` is where the levels at a distance of n start.
  template <class Line>
  void blur(Line line, int width, uint8_t* out) const {
    for (int x = 0; x < width; x += kShorts) {
      Halves<U32> inner{};
      for (int n = -radius_; n <= radius_; ++n) {
        inner.low += as<U32>(widen_to_ints(line(n) + x));
        inner.high += as<U32>(widen_to_ints(line(n) + x + kInts));
      }
      const auto mean = [&](U32 sum, int at) {
        const auto outer =
            as<U32>(widen_to_ints(line(-reach()) + at) + widen_to_ints(line(reach()) + at));
        return as<I32>((sum * inner_ + outer * outer_ + kOne / 2) / kOne);
      };
      const I16 levels = narrow(mean(inner.low, x), mean(inner.high, x + kInts));
      store(out + x, narrow(levels, levels));
    }
  }

 private:
  static constexpr uint32_t kOne = 1 << 24;

  int radius_;
  uint32_t inner_;
  uint32_t outer_;
};

}  // namespace

// Blurs vertically, from a ring of rows that are already floats, and then horizontally.
void apply(const effect::Blur& blur, Canvas& canvas) {
  const std::vector<float> vertical = gaussian_weights(blur.kernel.height, blur.sigma);
  const std::vector<float> horizontal = gaussian_weights(blur.kernel.width, blur.sigma);
  if (vertical.size() == 1 && horizontal.size() == 1) return;
  const Planes& image = canvas.image;
  const Planes& next = canvas.start_next(image.size(), image.channels());
  const int height = image.size().height;
  const int width = image.size().width;
  const int radius = static_cast<int>(vertical.size()) - 1;
  const size_t stride = round_up(width, kShorts);
  const int ring_rows = std::min(2 * radius + 1, height);
  const auto side = round_up<size_t>(horizontal.size(), kInts);
  float* ring = canvas.floats.reserve((ring_rows + 1) * stride + 2 * side);
  float* sums = ring + ring_rows * stride + side;
  std::fill_n(sums + stride, side, 0.0F);  // stale bits could be subnormal, which is slow

  std::vector<const float*> rows(2 * radius + 1);
  for (int c = 0; c < image.channels(); ++c) {
    for (int y = 0, converted = 0; y < height; ++y) {
      for (; converted < std::min(y + radius + 1, height); ++converted) {
        float* to = ring + converted % ring_rows * stride;
        const uint8_t* from = image.line(c, converted);
        for (size_t x = 0; x < stride; x += kInts)
          store(to + x, to_floats(widen_to_ints(from + x)));
      }
      // Each row's window is the one before, moved on by one.
      std::copy(rows.begin() + 1, rows.end(), rows.begin());
      for (int n = y == 0 ? -radius : radius; n <= radius; ++n) {
        rows[n + radius] = ring + fold(y + n, height, Sampling::reflect) % ring_rows * stride;
      }
      const float* const* window = &rows[radius];
      for (size_t x = 0; x < stride; x += kShorts) {
        store(sums + x, weigh(vertical, [&](ptrdiff_t n) { return window[n] + x; }));
      }
      blur_horizontally(horizontal, sums, width, next.line(c, y));
    }
  }
  canvas.move_on();
}

// As in Pillow, each round ends in 8 bits, and the edges are repeated.
void apply(const effect::BoxBlur& blur, Canvas& canvas) {
  const Box box(static_cast<float>(blur.sigma));
  const Planes& image = canvas.image;
  const int height = image.size().height;
  const int width = image.size().width;
  std::vector<uint8_t> padded(width + 2 * box.reach() + kVectorBytes);
  uint8_t* row = padded.data() + box.reach();
  for (int round = 0; round < 2 * Box::kRounds; ++round, canvas.move_on()) {
    const Planes& next = canvas.start_next(image.size(), image.channels());
    for (int c = 0; c < image.channels(); ++c) {
      for (int y = 0; y < height; ++y) {
        if (round < Box::kRounds) {
          std::copy_n(image.line(c, y), width, row);
          std::fill_n(padded.data(), box.reach(), row[0]);
          std::fill_n(row + width, box.reach(), row[width - 1]);
          box.blur([&](int n) { return row + n; }, width, next.line(c, y));
        } else {
          const auto line = [&](int n) { return image.line(c, std::clamp(y + n, 0, height - 1)); };
          box.blur(line, width, next.line(c, y));
        }
      }
    }
  }
}

// Treats a plane as one long row, and then restores its border, which must not change.
void apply(const effect::Sharpness& sharpness, Canvas& canvas) {
  const Planes& image = canvas.image;
  const int height = image.size().height;
  const ptrdiff_t width = image.size().width;
  if (height <= 2 || width <= 2) return;
  const Planes& next = canvas.start_next(image.size(), image.channels());
  const bool as_pillow = sharpness.arithmetic == Arithmetic::pillow;
  const auto blend = [as_pillow, factor = static_cast<float>(sharpness.factor),
                      rest = static_cast<float>(1 - sharpness.factor)](F32 level, F32 smooth) {
    return as_pillow ? pillow_blend(smooth, level, factor) : level + (smooth - level) * rest;
  };
  for (int c = 0; c < image.channels(); ++c) {
    const uint8_t* from = image.line(c);
    uint8_t* to = next.line(c);
    if (as_pillow && c >= image.colours()) {
      std::copy_n(from, image.area(), to);
      continue;
    }
    for (size_t x = width + 1, end = image.area() - width - 1; x < end; x += kVectorBytes) {
      store(to + x, in_floats(blend, load<U8>(from + x), smoothed(from + x, width)));
    }
    for (const int y : {0, height - 1}) std::copy_n(image.line(c, y), width, next.line(c, y));
    for (size_t x = width; x < image.area(); x += width) std::copy_n(from + x - 1, 2, to + x - 1);
  }
  canvas.move_on();
}

}  // namespace headrace::HEADRACE_ISA
