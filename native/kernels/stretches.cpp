#include "kernels/stretches.h"

namespace headrace::HEADRACE_LEVEL {

void Stretches::find(const Axis& axis, int source_length) {
  if (taps_.axis == axis && source_length_ == source_length) return;
  source_length_ = 0;  // in case memory runs out
  find_taps(axis, Sampling::bilinear, kWeightBits, taps_);
  const int count = axis.kept.length;
  order_ = {0, count, taps_.starts.front() > taps_.starts.back()};
  const int end = std::min(taps_.starts[order_[count - 1]] + taps_.count, source_length);
  stretches_.assign(count + 1, {end, end, 0});
  weights_.assign(end, {});
  for (int n = count - 1; n >= 0; --n) {
    const int start = taps_.starts[order_[n]];
    const int16_t* window = &taps_.weights[static_cast<size_t>(order_[n]) * taps_.count];
    const int middle = stretches_[n + 1].start;
    int terms = 0;
    for (int at = start; at < std::min(start + taps_.count, stretches_[n + 1].end); ++at) {
      (at < middle ? weights_[at].opening : weights_[at].closing) = doubled(window[at - start]);
      terms += window[at - start] != 0 ? 1 : 0;
    }
    stretches_[n] = {start, middle, doubled(terms / 2)};
  }
  source_length_ = source_length;
}

}  // namespace headrace::HEADRACE_LEVEL
