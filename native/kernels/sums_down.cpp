#include "kernels/sums_down.h"

namespace headrace::HEADRACE_LEVEL {
namespace {

constexpr size_t kStripWidth = 64;  // a cache line
constexpr size_t kSlack = kRowSlack / sizeof(uint16_t);

// A sweep's rows, and the two rows of sums that they add to.
struct Terms {
  const uint8_t* rows;
  ptrdiff_t stride;
  size_t length;
  uint16_t* closing;
  uint16_t* opening;
};

// See Note [Slopes]. Negative values wrap around, and the sums that they go into wrap back.
struct Moments {
  U16 sum;
  U16 tilt;  // each row times how far it lies below the middle one
};

template <int kRows>
Moments moments(const uint8_t* top, ptrdiff_t stride) {
  std::array<U16, Sweep::kMostRows> rows{};
#pragma GCC unroll 4
  for (int y = 0; y < kRows; ++y) rows[y] = as<U16>(widen_to_shorts(top + y * stride));
  if constexpr (Sweep::middle(kRows) == 0) return {rows[0] + rows[1], rows[1]};
  const U16 below = rows[2] + rows[3];
  return {rows[0] + rows[1] + below, below + rows[3] - rows[0]};
}

template <int kRows, bool kOpens>
void add_rows(const Sweep& sweep, int slope, const Terms& given, Lookahead& shared) {
  // A step fetches three rows' worth. The pass across makes up for one more in each stretch.
  constexpr bool kStepsTwice = kRows > 3 && !kOpens;
  // Copies, which the stores can't alias.
  const Terms terms = given;
  Lookahead lookahead = shared;
  const U16 closing_weight = U16{} + sweep.closing;
  const U16 opening_weight = U16{} + sweep.opening;
  const auto slopes = as<U16>(shorts(slope));
#pragma GCC unroll 2
  for (size_t strip = 0; strip < terms.length; strip += kStripWidth) {
#pragma GCC unroll 8
    for (size_t n = 0; n < kStripWidth; n += kShorts) {
      if (n == 0 || (kStepsTwice && n == kStripWidth / 2)) lookahead.step();
      const size_t x = strip + n;
      const auto [sum, tilt] = moments<kRows>(terms.rows + x, terms.stride);
      const U16 raised = sum << (16 - Sweep::kFractionBits);
      const U16 climb = tilt * slopes;
      const U16 closing = load<U16>(terms.closing + x) - climb;
      const U16 opening = kOpens ? climb : load<U16>(terms.opening + x) + climb;
      store(terms.closing + x, closing + multiply_high(raised, closing_weight));
      store(terms.opening + x, opening + multiply_high(raised, opening_weight));
    }
  }
  shared = lookahead;
}

template <bool kOpens>
constexpr std::array kAddRows = {add_rows<1, kOpens>, add_rows<2, kOpens>, add_rows<3, kOpens>,
                                 add_rows<4, kOpens>};

// An odd number of cache lines keeps rows in different sets of the cache.
size_t stride_for(size_t bytes) { return round_up(bytes, 2 * kStripWidth) + kStripWidth; }

}  // namespace

Lookahead SumsDown::open(const Axis& down, Size source_size, int channels, RowSource& source) {
  stretches_.find(down);
  stretch_ = 0;
  source_ = &source;
  packed_ = source.packed();
  width_ = source_size.width;
  channels_ = channels;
  channel_step_ = packed_ ? 1 : round_up<size_t>(width_, kVectorBytes);
  length_ = static_cast<size_t>(width_ - 1) * pixel_step() + (channels - 1) * channel_step_ + 1;
  in_place_ = packed_ ? length_ / kStripWidth * kStripWidth : 0;  // an array has no slack
  copy_stride_ = static_cast<ptrdiff_t>(stride_for(length_ - in_place_));
  copies_.reserve(Sweep::kMostRows * copy_stride_);
  sums_stride_ = round_up(length_, kStripWidth) + kSlack;
  sums_.reserve(kSlack + (kRowsKept + 1) * sums_stride_);
  Lookahead lookahead = packed_ ? Lookahead(packed_->data, packed_->row_stride, length_)
                                : Lookahead(copies_.data(), 0, 0);
  add_stretch(lookahead);  // closes nothing, but opens the first window
  return lookahead;
}

const uint16_t* SumsDown::next(Lookahead& lookahead) {
  const uint16_t* closed = sums(stretch_);
  add_stretch(lookahead);
  return closed;
}

// The row that a stretch closes.
uint16_t* SumsDown::sums(int stretch) const {
  return sums_.data() + kSlack + stretch % (kRowsKept + 1) * sums_stride_;
}

void SumsDown::add_stretch(Lookahead& lookahead) {
  const std::span sweeps = stretches_[stretch_];
  const int slope = stretches_.slope();
  uint16_t* closing = sums(stretch_);
  uint16_t* opening = sums(++stretch_);
  for (const Sweep& sweep : sweeps) {
    const auto add = (&sweep == sweeps.data() ? kAddRows<true> : kAddRows<false>)[sweep.rows - 1];
    lookahead.follow(sweep.top);
    if (packed_) {
      const auto [data, stride, unused] = *packed_;
      add(sweep, slope, {data + sweep.top * stride, stride, in_place_, closing, opening},
          lookahead);
    }
    if (in_place_ < length_) {
      copy_rows(sweep.top, sweep.rows);
      add(sweep, slope,
          {copies_.data(), copy_stride_, length_ - in_place_, closing + in_place_,
           opening + in_place_},
          lookahead);
    }
  }
}

void SumsDown::copy_rows(int top, int count) {
  uint8_t* to = copies_.data();
  for (int y = top; y < top + count; ++y, to += copy_stride_) {
    if (packed_) {
      std::copy_n(packed_->data + y * packed_->row_stride + in_place_, length_ - in_place_, to);
      continue;
    }
    const Row row = source_->row(y);
    for (int c = 0; c < channels_; ++c) std::copy_n(row[c], width_, to + c * channel_step_);
  }
}

}  // namespace headrace::HEADRACE_LEVEL
