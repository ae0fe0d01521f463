// The sums that a stretch opens and closes stay in registers on the way down a narrow strip.
#include "kernels/band.h"

namespace headrace::HEADRACE_LEVEL {
namespace {

constexpr int kCacheLine = 64;
// About this many source rows are read side by side: more are slower to come from memory.
constexpr int kStreams = 14;

// A strip has its part of each row, and then of the sums that are under way.
constexpr size_t kStripWidth = size_t{2} * kVectorBytes;
constexpr size_t kUnderWay = kStripWidth * Band::kRows;
constexpr size_t kStripSize = kUnderWay + kStripWidth;
using Sums = std::array<U16, kStripWidth / kShorts>;

constexpr size_t kColumnsAtOnce = 192;  // they stay in the fastest cache
constexpr size_t kHeldColumns =
    size_t{Stretches::kMostTaps} * kMaxChannels + kColumnsAtOnce + kStripWidth;

[[gnu::always_inline]] inline void put(uint16_t* to, const Sums& sums) {
#pragma GCC unroll 4
  for (size_t n = 0; n < sums.size(); ++n) store(to + n * kShorts, sums[n]);
}

struct SourceRows {
  const uint8_t* data;
  ptrdiff_t stride;
  ptrdiff_t ahead;  // from these bytes to those that should meanwhile come from memory
};

// Each stretch finishes a row of the strips.
void sum_strips(const Stretches& down, int first, int end, SourceRows rows, size_t length,
                uint16_t* strips) {
  const Stretches::Weights* const all_weights = down.weights(0);
  const std::span stretches(&down[first], end - first);
  const size_t first_row = std::max(first - 1, 0) % Band::kRows;
  for (size_t x = 0; x < length; x += kStripWidth, strips += kStripSize) {
    Sums closing;
#pragma GCC unroll 4
    for (size_t n = 0; n < closing.size(); ++n) {
      closing[n] = load<U16>(strips + kUnderWay + n * kShorts);
    }
    uint16_t* finished = strips + first_row * kStripWidth;
    const Stretches::Weights* weights = all_weights + stretches.front().start;
    auto at = static_cast<ptrdiff_t>(x);
    for (const Stretches::Stretch& stretch : stretches) {
      Sums opening;
      opening.fill(spread(stretch.bias));
      for (const auto* last = all_weights + stretch.end; weights != last;
           ++weights, at += rows.stride) {
#pragma GCC unroll 2
        for (size_t n = 0; n < opening.size(); n += 2) {
          const uint8_t* from = rows.data + at + n * kShorts;
          if (n * kShorts % kCacheLine == 0) __builtin_prefetch(from + rows.ahead);
          const auto levels = zip<1>(U16{}, load<U16>(from));
          closing[n] += multiply_high(levels.low, spread(weights->closing));
          opening[n] += multiply_high(levels.low, spread(weights->opening));
          closing[n + 1] += multiply_high(levels.high, spread(weights->closing));
          opening[n + 1] += multiply_high(levels.high, spread(weights->opening));
        }
      }
      put(finished, closing);
      finished += kStripWidth;
      closing = opening;
    }
    put(strips + kUnderWay, closing);
  }
}

void transpose_strip(const uint16_t* strip, uint16_t* columns) {
#pragma GCC unroll 8
  for (size_t x = 0; x < kStripWidth; x += 8) {
    // The zip put each lane's first 8 values in one vector, and its others in the next.
    const size_t vector = x / kVectorBytes * 2 + x / 8 % 2;
    const uint16_t* from = strip + vector * kShorts + x / kLaneBytes % kLanes * 8;
    Tile tile;
#pragma GCC unroll 8
    for (size_t n = 0; n < 8; ++n) {
      tile[n] =
          load_lanes<U16>([&](size_t lane) { return from + (n * kLanes + lane) * kStripWidth; });
    }
    tile = transposed(tile);
#pragma GCC unroll 8
    for (size_t n = 0; n < 8; ++n) store(columns + (x + n) * kShorts, tile[n]);
  }
}

}  // namespace

void Band::open(const Stretches& down, Size source_size, int channels, RowSource& source) {
  down_ = &down;
  source_ = &source;
  packed_ = source.packed();
  source_size_ = source_size;
  channels_ = channels;
  pixel_step_ = packed_ ? packed_->pixel_stride : 1;
  channel_step_ = packed_ ? 1 : round_up<size_t>(source_size.width, kVectorBytes);
  length_ = (source_size.width - 1) * pixel_step_ + (channels - 1) * channel_step_ + 1;
  in_place_ = packed_ ? length_ / kStripWidth * kStripWidth : 0;  // an array has no slack
  // An odd number of cache lines keeps the rows in different sets of the cache.
  const auto copied = static_cast<ptrdiff_t>(length_ - in_place_);
  copy_stride_ = round_up(copied, ptrdiff_t{2} * kCacheLine) + kCacheLine;
  strips_.reserve(divide_up(length_, kStripWidth) * kStripSize);
  columns_.reserve(kHeldColumns * kShorts);
  sweep(0, 1);  // finishes no row, but opens the first window
}

void Band::fill(int top, int count) {
  const int at_once = std::max(2 * kStreams / down_->taps(), 1);
  const int end = top + 1 + count;
  for (int first = top + 1; first < end; first += at_once)
    sweep(first, std::min(first + at_once, end));
  held_first_ = held_end_ = 0;
}

// Takes these stretches through all strips.
void Band::sweep(int first, int end) {
  const int top = (*down_)[first].start;
  const int height = (*down_)[end - 1].end - top;
  uint8_t* copies = copies_.reserve(height * copy_stride_);
  if (packed_) {
    const ptrdiff_t stride = packed_->row_stride;
    const uint8_t* data = packed_->data + std::min(top, source_size_.height - 1) * stride;
    sum_strips(*down_, first, end, {data, stride, height * stride}, in_place_, strips_.data());
    for (int y = 0; y < height; ++y) {
      std::copy_n(data + y * stride + in_place_, length_ - in_place_, copies + y * copy_stride_);
    }
  } else {
    for (int y = 0; y < height; ++y) {
      const Row row = source_->row(top + y);
      for (int c = 0; c < channels_; ++c) {
        std::copy_n(row[c], source_size_.width, copies + y * copy_stride_ + c * channel_step_);
      }
    }
  }
  sum_strips(*down_, first, end, {copies, copy_stride_, 0}, length_ - in_place_,
             strips_.data() + in_place_ / kStripWidth * kStripSize);
}

void Band::transpose(size_t first, size_t end) {
  uint16_t* columns = columns_.data();
  if (first < held_end_) {
    std::memmove(columns, columns + (first - held_first_) * kShorts,
                 (held_end_ - first) * kVectorBytes);
    held_first_ = first;
  } else {
    held_first_ = held_end_ = first / kStripWidth * kStripWidth;
  }
  end = std::max(end, std::min(held_end_ + kColumnsAtOnce, length_));
  for (; held_end_ < end; held_end_ += kStripWidth) {
    transpose_strip(strips_.data() + held_end_ / kStripWidth * kStripSize,
                    columns + (held_end_ - held_first_) * kShorts);
  }
}

}  // namespace headrace::HEADRACE_LEVEL
