#include "plan/axis.h"

#include <algorithm>
#include <climits>
#include <cmath>
#include <numbers>
#include <numeric>
#include <utility>

#include "core/image.h"

namespace headrace {
namespace {

int radius_of(Sampling filter) {
  if (filter == Sampling::lanczos) return 3;
  return filter == Sampling::bicubic ? 2 : 1;
}

// The antialiasing window, positioned as in Pillow.
class Window {
 public:
  Window(const Axis& axis, Sampling filter)
      : length_(axis.source.length),
        lead_(axis.lead),
        scale_(axis.extent() / axis.scaled),
        filter_scale_(std::max(scale_, 1.0)),
        radius_(radius_of(filter) * filter_scale_) {}

  double centre(int output) const { return lead_ + (output + 0.5) * scale_; }
  int first(int output) const {
    return std::max(static_cast<int>(centre(output) + (0.5 - radius_)), 0);
  }
  // Rounding could add a last position of no weight; leaving it out keeps the bound exact.
  int end(int output) const {
    const int end = static_cast<int>(std::min<double>(centre(output) + (0.5 + radius_), length_));
    return std::min(end, first(output) + most_taps());
  }
  int most_taps() const {
    return static_cast<int>(std::min<double>(std::ceil(2 * radius_), length_));
  }
  double filter_scale() const { return filter_scale_; }

 private:
  int length_;
  double lead_;
  double scale_;
  double filter_scale_;
  double radius_;
};

double triangle(double distance) { return std::max(1 - distance, 0.0); }

// Keys' cubic with a = -0.5.
double cubic(double distance) {
  if (distance < 1) return (1.5 * distance - 2.5) * distance * distance + 1;
  if (distance < 2) return ((-0.5 * distance + 2.5) * distance - 4) * distance + 2;
  return 0;
}

// sinc(3t) * sinc(t), where sin(3t) = sin(t) * (3 - 4 sin(t)^2). Taylor's series for sinc(t) is
// faster than sin(), and the same on every processor.
double lanczos(double distance) {
  const double angle = distance * (std::numbers::pi / 3);
  const double square = angle * angle;
  double sinc = 1;
#pragma GCC unroll 8
  for (int n = 16; n > 0; n -= 2) sinc = 1 - sinc * (square * (1.0 / (n * (n + 1))));
  return sinc * sinc * (1 - 4.0 / 3 * square * sinc * sinc) * (distance < 3 ? 1.0 : 0.0);
}

template <double (*kCurve)(double)>
void weigh(const Axis& axis, const Window& window, Taps& taps) {
  const double inverse_scale = 1 / window.filter_scale();
  const double one = std::ldexp(1.0, taps.shift);
  std::vector<double> values(taps.count);
  for (int n = 0; n < axis.kept.length; ++n) {
    const int output = axis.kept[n];
    const int first = window.first(output);
    const int count = window.end(output) - first;
    const double offset = first + 0.5 - window.centre(output);
    // In a draft, only the part of an end position that lies in the crop counts.
    const double lead = first == 0 ? axis.lead : 0;
    const double trail = first + count == axis.source.length ? axis.trail : 0;
    for (int tap = 0; tap < count; ++tap) {
      values[tap] = kCurve(std::abs(tap + offset) * inverse_scale);
    }
    const auto shorten = [&](int tap, double before, double after) {
      values[tap] = (1 - before - after) *
                    kCurve(std::abs(tap + offset + (before - after) / 2) * inverse_scale);
    };
    if (lead != 0) shorten(0, lead, 0);
    if (trail != 0) shorten(count - 1, count == 1 ? lead : 0, trail);
    const double sum = std::accumulate(values.begin(), values.begin() + count, 0.0);
    const double unit = one / sum;
    const bool backwards = axis.source.backwards;
    int16_t* weights = &taps.weights[static_cast<size_t>(n) * taps.count];
    for (int tap = 0; tap < count; ++tap) {
      // The offset makes truncation round to nearest on both sides of zero.
      const int rounded = static_cast<int>(values[tap] * unit + 32768.5) - 32768;
      weights[backwards ? count - 1 - tap : tap] = static_cast<int16_t>(rounded);
    }
    taps.starts[n] = axis.source[backwards ? first + count - 1 : first];
  }
}

// Pillow finds nearest neighbours by repeated addition, whose rounding decides the ties.
void pick_nearest(const Axis& axis, std::vector<int>& picks) {
  const double scale = static_cast<double>(axis.source.length) / axis.scaled;
  double at = scale / 2;
  for (int n = 0; n < axis.kept.start; ++n) at += scale;
  for (int& pick : picks) {
    pick = axis.source[std::min(static_cast<int>(at), axis.source.length - 1)];
    at += scale;
  }
  if (axis.kept.backwards) std::ranges::reverse(picks);
}

}  // namespace

void find_picks(const Axis& axis, Sampling sampling, std::vector<int>& picks) {
  picks.resize(axis.kept.length);
  if (sampling == Sampling::nearest) {
    pick_nearest(axis, picks);
    return;
  }
  for (int n = 0; n < axis.kept.length; ++n) {
    const int at = fold(axis.kept[n] - axis.border, axis.source.length, sampling);
    picks[n] = at == kFill ? kFill : axis.source[at];
  }
}

int finest_shift(const Axis& axis) {
  constexpr int kMostShift = 22;  // 255 times the weights' sum must fit 31 bits
  const int doublings = std::ilogb(Window(axis, Sampling::bilinear).filter_scale());
  return std::clamp(Taps::kLeastShift + doublings - 1, Taps::kLeastShift, kMostShift);
}

int most_taps(const Axis& axis, Sampling filter) { return Window(axis, filter).most_taps(); }

void find_taps(const Axis& axis, Sampling filter, int shift, Taps& taps) {
  if (taps.axis == axis && taps.filter == filter && taps.shift == shift) return;
  const Window window(axis, filter);
  taps.filter = Sampling::copy;  // invalid until done, in case an allocation throws
  taps.shift = shift;
  taps.count = window.most_taps();
  taps.starts.resize(axis.kept.length);
  taps.weights.assign(taps.starts.size() * taps.count, 0);
  if (filter == Sampling::lanczos) {
    weigh<lanczos>(axis, window, taps);
  } else if (filter == Sampling::bicubic) {
    weigh<cubic>(axis, window, taps);
  } else {
    weigh<triangle>(axis, window, taps);
  }
  taps.axis = axis;
  taps.filter = filter;
}

void FloatTaps::finish_output() {
  const auto own = std::span(all).subspan(starts.back());
  double sum = 0;
  for (const Tap& tap : own) sum += tap.weight;
  for (Tap& tap : own) tap.weight = static_cast<float>(tap.weight / sum);
  starts.push_back(all.size());
}

FloatTaps find_float_taps(const Axis& axis, Sampling filter) {
  constexpr double kRoundingError = 1e-9;
  const auto curve = filter == Sampling::lanczos   ? lanczos
                     : filter == Sampling::bicubic ? cubic
                                                   : triangle;
  const Window window(axis, filter);
  FloatTaps taps;
  taps.all.reserve(static_cast<size_t>(axis.kept.length) * window.most_taps());
  for (int n = 0; n < axis.kept.length; ++n) {
    const int output = axis.kept[n];
    for (int at = window.first(output), end = window.end(output); at < end; ++at) {
      const double distance = std::abs(at + 0.5 - window.centre(output)) / window.filter_scale();
      // Every filter crosses zero at each whole distance.
      const int nearest = static_cast<int>(distance + kRoundingError);
      if (nearest > 0 && distance - nearest < kRoundingError) continue;
      const auto weight = static_cast<float>(curve(distance));
      if (weight != 0) taps.all.push_back({axis.source[at], weight});
    }
    taps.finish_output();
  }
  return taps;
}

Axis reduced(Axis axis, int reduction) {
  const int end = axis.source.start + axis.source.length;
  axis.lead = static_cast<double>(axis.source.start % reduction) / reduction;
  axis.trail = static_cast<double>(round_up(end, reduction) - end) / reduction;
  if (axis.source.backwards) std::swap(axis.lead, axis.trail);
  axis.source.start /= reduction;
  axis.source.length = divide_up(end, reduction) - axis.source.start;
  return axis;
}

Span reach(const Axis& axis, Sampling sampling) {
  Span span = axis.source;
  if (sampling == Sampling::copy) {
    span.keep(axis.kept.start, axis.kept.length);
  } else if (is_filter(sampling)) {
    const Window window(axis, sampling);
    const int first = window.first(axis.kept.start);
    span.keep(first, window.end(axis.kept.start + axis.kept.length - 1) - first);
  } else {
    std::vector<int> picks;
    find_picks(axis, sampling, picks);
    std::erase(picks, kFill);
    if (picks.empty()) return {span.start, 1};
    const auto [low, high] = std::ranges::minmax_element(picks);
    span = {*low, *high - *low + 1};
  }
  return span;
}

}  // namespace headrace
