// One axis of one pass, and the source positions that each of its outputs reads.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "plan/program.h"

namespace headrace {

struct Span {
  int start = 0;
  int length = 0;
  bool backwards = false;

  // The position of the n-th element.
  int operator[](int n) const { return backwards ? start + length - 1 - n : start + n; }

  void keep(int first, int count) {
    start += backwards ? length - first - count : first;
    length = count;
  }
  bool operator==(const Span&) const = default;
};

// `source` is resized or padded to `scaled` positions, of which only `kept` are computed.
struct Axis {
  Span source;
  int scaled = 0;
  int border = 0;  // padding before the source
  Span kept;
  // In a draft, a crop's ends lie within pixels. These fractions of the source's first and last
  // position are outside it.
  double lead = 0;
  double trail = 0;

  double extent() const { return source.length - lead - trail; }
  bool operator==(const Axis&) const = default;
};

// Whether it is a filter with negative weights, whose sums may leave the range of levels.
constexpr bool overshoots(Sampling sampling) {
  return sampling == Sampling::bicubic || sampling == Sampling::lanczos;
}

constexpr bool is_filter(Sampling sampling) {
  return sampling == Sampling::bilinear || overshoots(sampling);
}

// The same filtering, of a source whose length has been divided by `reduction`.
Axis reduced(Axis axis, int reduction);

// The source positions that the kept outputs read.
Span reach(const Axis& axis, Sampling sampling);

// For every sampling but the filters: the source position of each kept output, or kFill.
constexpr int kFill = -1;
void find_picks(const Axis& axis, Sampling sampling, std::vector<int>& picks);

// Maps `at`, which may lie in the padding, to the one of `length` positions that it repeats.
inline int fold(int at, int length, Sampling border) {
  if (at >= 0 && at < length) return at;
  if (border == Sampling::constant) return kFill;
  if (border == Sampling::edge || length == 1) return std::clamp(at, 0, length - 1);
  const int64_t mirror = 2 * int64_t{length} - (border == Sampling::reflect ? 2 : 1);
  const int64_t period = border == Sampling::reflect ? mirror : mirror + 1;
  const int64_t phase = (at % period + period) % period;
  return static_cast<int>(phase < length ? phase : mirror - phase);
}

// For the filters: kept output n is the sum over t of weights[n * count + t] times the source at
// starts[n] + t, divided by 2^shift. A weight beyond the reach is zero.
struct Taps {
  // Weights get smaller as the scale grows, so `shift` grows too. Below a scale of 4 it is this.
  static constexpr int kLeastShift = 14;

  Axis axis;  // axis, filter and shift say what the taps were computed for
  Sampling filter = Sampling::copy;
  int shift = 0;

  int count = 0;
  std::vector<int> starts;
  std::vector<int16_t> weights;
};
// The largest shift that the weights have room for. Only the scale decides, so that a later crop
// changes no pixel.
int finest_shift(const Axis& axis);
int most_taps(const Axis& axis, Sampling filter);
// Keeps `taps` if they are already the ones wanted, as they are for a clip's later frames.
void find_taps(const Axis& axis, Sampling filter, int shift, Taps& taps);

// The same for floats. None has a weight of zero, through which a NaN or an infinity would spread.
struct FloatTaps {
  struct Tap {
    int position;
    float weight;
  };

  std::vector<Tap> all;
  std::vector<size_t> starts{0};  // of each output's taps, and then their end

  int outputs() const { return static_cast<int>(starts.size()) - 1; }
  std::span<const Tap> of(int output) const {
    return std::span(all).subspan(starts[output], starts[output + 1] - starts[output]);
  }
  // Ends an output's taps, and makes their weights add up to 1.
  void finish_output();
};
// Not for a draft.
FloatTaps find_float_taps(const Axis& axis, Sampling filter);

}  // namespace headrace
