// A source row lies in two windows: the second half of one, and the first half of the next. So it
// is read once and added to both sums, which stay in registers on the way down a narrow strip.
#include "kernels/band.h"

#include <functional>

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

[[gnu::always_inline]] inline void put(uint16_t* to, const Sums& sums) {
#pragma GCC unroll 4
  for (size_t n = 0; n < sums.size(); ++n) store(to + n * kShorts, sums[n]);
}

struct SourceRows {
  const uint8_t* data;
  ptrdiff_t stride;
  ptrdiff_t ahead;  // from these bytes to those that should meanwhile come from memory
};

struct RowWeights {
  uint32_t closing;
  uint32_t opening;
};

}  // namespace

// A stretch is the source rows from where one window starts to where the next does. It closes the
// window before, which finishes a row of the band.
class Band::Stretches {
 public:
  int height() const { return height_; }
  void add_row(RowWeights weights) { weights_[height_++] = weights; }
  // Products round down, so the sum that the stretch opens starts from half its terms.
  void end_stretch(int terms) { stretches_[count_++] = {height_, doubled(terms / 2)}; }

  void sum(SourceRows rows, size_t length, uint16_t* strips, size_t first_row) const {
    for (size_t x = 0; x < length; x += kStripWidth, strips += kStripSize) {
      sum_strip({rows.data + x, rows.stride, rows.ahead}, strips + first_row * kStripWidth,
                strips + kUnderWay);
    }
  }

 private:
  struct Stretch {
    int end;
    uint32_t bias;
  };

  [[gnu::always_inline]] void sum_strip(SourceRows rows, uint16_t* finished,
                                        uint16_t* under_way) const {
    Sums closing;
#pragma GCC unroll 4
    for (size_t n = 0; n < closing.size(); ++n) closing[n] = load<U16>(under_way + n * kShorts);
    const RowWeights* weights = weights_.data();
    ptrdiff_t at = 0;
    for (const Stretch stretch : std::span(stretches_).first(count_)) {
      Sums opening;
      opening.fill(spread(stretch.bias));
      for (; weights != weights_.data() + stretch.end; ++weights, at += rows.stride) {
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
    put(under_way, closing);
  }

  // The last stretch is a whole window, and each other has half of one: two rows or more.
  std::array<RowWeights, kMostTaps> weights_{};
  std::array<Stretch, kStreams / 2> stretches_{};
  int height_ = 0;
  int count_ = 0;
};

void Band::open(const Taps& taps, Size source_size, int channels, RowSource& source) {
  taps_ = &taps;
  source_ = &source;
  packed_ = source.packed();
  source_size_ = source_size;
  channels_ = channels;
  order_ = {0, static_cast<int>(taps.starts.size()), taps.starts.front() > taps.starts.back()};
  pixel_step_ = packed_ ? packed_->pixel_stride : 1;
  channel_step_ = packed_ ? 1 : round_up<size_t>(source_size.width, kVectorBytes);
  length_ = column(source_size.width - 1, channels - 1) + 1;
  in_place_ = packed_ ? length_ / kStripWidth * kStripWidth : 0;  // an array has no slack
  // An odd number of cache lines keeps the rows in different sets of the cache.
  const auto copied = static_cast<ptrdiff_t>(length_ - in_place_);
  copy_stride_ = round_up(copied, ptrdiff_t{2} * kCacheLine) + kCacheLine;
  strips_.reserve(divide_up(length_, kStripWidth) * kStripSize);
  finish_rows(-1, 1);  // there is no such row, but this opens the first window
}

void Band::fill(int top, int count) {
  const int at_once = std::max(2 * kStreams / taps_->count, 1);
  for (int n = 0; n < count; n += at_once) finish_rows(top + n, std::min(at_once, count - n));
}

// The first source row of the n-th window from the top. Past the last, it is where that one ends.
int Band::window_start(int n) const {
  if (n < order_.length) return taps_->starts[order_[n]];
  return std::min(taps_->starts[order_[order_.length - 1]] + taps_->count, source_size_.height);
}

std::span<const int16_t> Band::window(int n) const {
  if (n < 0 || n >= order_.length) return {};
  const size_t count = taps_->count;
  return std::span(taps_->weights).subspan(order_[n] * count, count);
}

Band::Stretches Band::stretches(int first, int count) const {
  const auto weight = [](std::span<const int16_t> window, size_t tap) {
    return tap < window.size() ? doubled(window[tap]) : 0;
  };
  Stretches stretches;
  for (int n = first; n < first + count; ++n) {
    const int start = window_start(n + 1);
    const int passed = n < 0 ? 0 : start - window_start(n);
    const auto closing = window(n);
    const auto opening = window(n + 1);
    for (int tap = 0, height = window_start(n + 2) - start; tap < height; ++tap) {
      stretches.add_row({weight(closing, passed + tap), weight(opening, tap)});
    }
    stretches.end_stretch(static_cast<int>(std::ranges::count_if(opening, std::identity{})));
  }
  return stretches;
}

void Band::finish_rows(int first, int count) {
  const Stretches rows = stretches(first, count);
  const int top = window_start(first + 1);
  const size_t first_row = std::max(first, 0) % kRows;
  uint8_t* copies = copies_.reserve(rows.height() * copy_stride_);
  if (packed_) {
    const ptrdiff_t stride = packed_->row_stride;
    const uint8_t* data = packed_->data + std::min(top, source_size_.height - 1) * stride;
    rows.sum({data, stride, rows.height() * stride}, in_place_, strips_.data(), first_row);
    for (int y = 0; y < rows.height(); ++y) {
      std::copy_n(data + y * stride + in_place_, length_ - in_place_, copies + y * copy_stride_);
    }
  } else {
    for (int y = 0; y < rows.height(); ++y) {
      const Row row = source_->row(top + y);
      for (int c = 0; c < channels_; ++c) {
        std::copy_n(row[c], source_size_.width, copies + y * copy_stride_ + column(0, c));
      }
    }
  }
  rows.sum({copies, copy_stride_, 0}, length_ - in_place_,
           strips_.data() + in_place_ / kStripWidth * kStripSize, first_row);
}

void Band::transpose(size_t first, size_t end, uint16_t* columns) const {
  const uint16_t* strips = strips_.data();
  for (size_t x = first; x < end; x += 8, columns += ptrdiff_t{8} * kShorts) {
    // The zip put each lane's first 8 values in one vector, and its others in the next.
    const size_t vector = x % kStripWidth / kVectorBytes * 2 + x / 8 % 2;
    const uint16_t* from =
        strips + x / kStripWidth * kStripSize + vector * kShorts + x / kLaneBytes % kLanes * 8;
    Tile tile;
#pragma GCC unroll 8
    for (size_t n = 0; n < 8; ++n) {
      tile[n] =
          load_lanes<U16>([&](size_t lane) { return from + (n * kLanes + lane) * kStripWidth; });
    }
    tile = transposed(tile);
#pragma GCC unroll 8
    for (size_t n = 0; n < 8; ++n) store(columns + n * kShorts, tile[n]);
  }
}

}  // namespace headrace::HEADRACE_LEVEL
