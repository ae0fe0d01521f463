#include "kernels/sums_down.h"

namespace headrace::HEADRACE_LEVEL {
namespace {

constexpr size_t kStripWidth = 64;  // a cache line
constexpr int kMostRows = 4;        // their weights stay in registers
constexpr size_t kSlack = kRowSlack / sizeof(uint16_t);

// Some of a stretch's rows, and the two rows of sums that they add to.
struct Sweep {
  const uint8_t* rows;
  ptrdiff_t stride;
  size_t length;
  const Stretches::Weights* weights;
  uint32_t bias;
  uint16_t* closing;
  uint16_t* opening;
};

template <int kRows, bool kOpens>
void add_rows(const Sweep& given, Lookahead& shared) {
  // Copies, which the stores can't alias.
  const Sweep sweep = given;
  Lookahead lookahead = shared;
  std::array<U16, kRows> closing_weights;
  std::array<U16, kRows> opening_weights;
  for (int y = 0; y < kRows; ++y) {
    closing_weights[y] = spread(sweep.weights[y].closing);
    opening_weights[y] = spread(sweep.weights[y].opening);
  }
  for (size_t strip = 0; strip < sweep.length; strip += kStripWidth) {
#pragma GCC unroll 8
    for (size_t n = 0; n < kStripWidth; n += kShorts) {
      if (n == 0 || (kRows == kMostRows && n == kStripWidth / 2)) lookahead.step();
      const size_t x = strip + n;
      U16 closing = load<U16>(sweep.closing + x);
      U16 opening = kOpens ? spread(sweep.bias) : load<U16>(sweep.opening + x);
#pragma GCC unroll 4
      for (int y = 0; y < kRows; ++y) {
        const U16 levels = widen_to_high_bytes(sweep.rows + y * sweep.stride + x);
        closing += multiply_high(levels, closing_weights[y]);
        opening += multiply_high(levels, opening_weights[y]);
      }
      store(sweep.closing + x, closing);
      store(sweep.opening + x, opening);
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
  stretches_.find(down, source_size.height);
  stretch_ = 0;
  source_ = &source;
  packed_ = source.packed();
  width_ = source_size.width;
  channels_ = channels;
  channel_step_ = packed_ ? 1 : round_up<size_t>(width_, kVectorBytes);
  length_ = static_cast<size_t>(width_ - 1) * pixel_step() + (channels - 1) * channel_step_ + 1;
  in_place_ = packed_ ? length_ / kStripWidth * kStripWidth : 0;  // an array has no slack
  copy_stride_ = static_cast<ptrdiff_t>(stride_for(length_ - in_place_));
  copies_.reserve(kMostRows * copy_stride_);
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
  const auto [start, end, bias] = stretches_[stretch_];
  uint16_t* closing = sums(stretch_);
  uint16_t* opening = sums(++stretch_);
  for (int y = start; y < end;) {
    const int left = end - y;
    const int count = left <= kMostRows ? left : left / divide_up(left, kMostRows);
    const auto add = (y == start ? kAddRows<true> : kAddRows<false>)[count - 1];
    const Stretches::Weights* weights = stretches_.weights(y);
    lookahead.follow(y);
    if (packed_) {
      const auto [data, stride, unused] = *packed_;
      add({data + y * stride, stride, in_place_, weights, bias, closing, opening}, lookahead);
    }
    if (in_place_ < length_) {
      copy_rows(y, count);
      add({copies_.data(), copy_stride_, length_ - in_place_, weights, bias, closing + in_place_,
           opening + in_place_},
          lookahead);
    }
    y += count;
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
