#include "kernels/vertical_sums.h"

namespace headrace::HEADRACE_ISA {
namespace {

constexpr size_t kStripWidth = 64;  // a cache line
constexpr size_t kSlack = kRowSlack / sizeof(uint16_t);

// The rows of one or two sweeps, and the rows of sums that they add to.
struct Terms {
  const uint8_t* rows;
  ptrdiff_t stride;
  size_t length;
  std::array<uint16_t*, 3> sums;
};

// See Note [Slopes] in plan/stretches.h. Negative values wrap around, and their sums wrap back.
struct Moments {
  U16 sum;
  U16 tilt;  // the sum of each row times its distance below the middle row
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

struct Sums {
  U16 closing;
  U16 opening;
};

struct Weights {
  U16 closing;
  U16 opening;
  U16 slope;

  Weights(const Sweep& sweep, uint16_t rise)
      : closing(U16{} + sweep.closing), opening(U16{} + sweep.opening), slope(U16{} + rise) {}

  [[gnu::always_inline]] Sums add(const Sums& sums, const Moments& rows) const {
    const U16 raised = rows.sum << (16 - Sweep::kFractionBits);
    const U16 climb = rows.tilt * slope;
    return {sums.closing - climb + multiply_high(raised, closing),
            sums.opening + climb + multiply_high(raised, opening)};
  }
};

// Adds two sweeps at once where there are two, which saves storing the sums between them. The first
// kOpened of them each begin a stretch.
template <int kOpened, int kFirstRows, int kSecondRows>
void add_rows(std::span<const Sweep> sweeps, uint16_t slope, const Terms& given,
              Lookahead& shared) {
  // A prefetch covers three rows' worth. The horizontal pass fetches one more row in each stretch.
  constexpr int kPrefetches = std::max(divide_up(kFirstRows + kSecondRows - kOpened, 3), 1);
  constexpr size_t kVectors = kStripWidth / kShorts;
  constexpr bool kTwoStretches = kOpened == 2;
  // Local copies, so that the compiler knows that the stores don't change them.
  const auto [rows, stride, length, to] = given;
  Lookahead lookahead = shared;
  const Weights first(sweeps.front(), slope);
  const Weights second(sweeps.back(), slope);
  for (size_t strip = 0; strip < length; strip += kStripWidth) {
#pragma GCC unroll 8
    for (size_t n = 0; n < kVectors; ++n) {
      lookahead.take_share<kPrefetches, kVectors>(n);
      const size_t x = strip + n * kShorts;
      Sums sums{load<U16>(to[0] + x), kOpened > 0 ? U16{} : load<U16>(to[1] + x)};
      sums = first.add(sums, moments<kFirstRows>(rows + x, stride));
      const U16 closed = sums.closing;
      if constexpr (kTwoStretches) sums = {sums.opening, U16{}};
      if constexpr (kSecondRows > 0)
        sums = second.add(sums, moments<kSecondRows>(rows + kFirstRows * stride + x, stride));
      if constexpr (kTwoStretches) store(to[0] + x, closed);
      store(to[kTwoStretches ? 1 : 0] + x, sums.closing);
      store(to[kTwoStretches ? 2 : 1] + x, sums.opening);
    }
  }
  shared = lookahead;
}

template <int kOpened, int kSecondRows>
constexpr std::array kByFirst = {
    add_rows<kOpened, 1, kSecondRows>, add_rows<kOpened, 2, kSecondRows>,
    add_rows<kOpened, 3, kSecondRows>, add_rows<kOpened, 4, kSecondRows>};
template <int kOpened>
constexpr std::array kBySecond = {kByFirst<kOpened, 1>, kByFirst<kOpened, 2>, kByFirst<kOpened, 3>,
                                  kByFirst<kOpened, 4>};

auto* kernel_for(std::span<const Sweep> sweeps, int opened) {
  static constexpr std::array kForOne = {kByFirst<0, 0>, kByFirst<1, 0>};
  static constexpr std::array kForTwo = {kBySecond<0>, kBySecond<1>, kBySecond<2>};
  const auto& kernels = sweeps.size() == 1 ? kForOne[opened] : kForTwo[opened][sweeps[1].rows - 1];
  return kernels[sweeps[0].rows - 1];
}

// An odd number of cache lines keeps rows in different sets of the cache.
size_t stride_for(size_t bytes) { return round_up(bytes, 2 * kStripWidth) + kStripWidth; }

}  // namespace

Lookahead VerticalSums::open(const Axis& vertical, Size source_size, int channels,
                             RowSource& source) {
  stretches_.find(vertical);
  stretch_ = 0;
  rows_given_ = 0;
  source_ = &source;
  packed_ = source.packed();
  width_ = source_size.width;
  channels_ = channels;
  channel_stride_ = packed_ ? 1 : round_up<size_t>(width_, kVectorBytes);
  length_ = static_cast<size_t>(width_ - 1) * pixel_stride() + (channels - 1) * channel_stride_ + 1;
  skew_ = packed_ ? reinterpret_cast<uintptr_t>(packed_->data) % kStripWidth : 0;
  copy_stride_ = static_cast<ptrdiff_t>(stride_for(skew_ + length_));
  copies_.reserve(copy_stride_ * 2 * Sweep::kMostRows);
  sums_stride_ = round_up(skew_ + length_, kStripWidth) + kSlack;
  sums_.reserve(kSlack + kRingRows * sums_stride_);
  Lookahead lookahead = packed_ ? Lookahead(packed_->data, packed_->row_stride, length_)
                                : Lookahead(copies_.data(), 0, 0);
  add_stretch(lookahead);  // closes nothing, but opens the first window
  return lookahead;
}

const uint16_t* VerticalSums::next(Lookahead& lookahead) {
  const int closer = ++rows_given_;
  if (closer < stretch_) return sums(closer) + skew_;
  // Stretches are paired only at every second row, so that a pair never overwrites a kept row.
  const bool may_pair = closer % 2 == 1 && closer < order().length;
  if (may_pair && stretches_.sweeps(closer, 2).size() == 2) {
    add_sweeps(stretches_.sweeps(closer, 2), 2, lookahead);
    stretch_ += 2;
  } else {
    add_stretch(lookahead);
  }
  return sums(closer) + skew_;
}

// The row that a stretch closes.
uint16_t* VerticalSums::sums(int stretch) const {
  return sums_.data() + kSlack + stretch % kRingRows * sums_stride_;
}

void VerticalSums::add_stretch(Lookahead& lookahead) {
  const std::span sweeps = stretches_.sweeps(stretch_);
  for (size_t n = 0; n < sweeps.size(); n += 2) {
    const size_t count = std::min<size_t>(sweeps.size() - n, 2);
    add_sweeps(sweeps.subspan(n, count), n == 0 ? 1 : 0, lookahead);
  }
  ++stretch_;
}

void VerticalSums::add_sweeps(std::span<const Sweep> sweeps, int opened, Lookahead& lookahead) {
  const int top = sweeps.front().top;
  const int bottom = sweeps.back().top + sweeps.back().rows;
  Terms terms{copies_.data(),
              copy_stride_,
              skew_ + length_,
              {sums(stretch_), sums(stretch_ + 1), sums(stretch_ + 2)}};
  if (packed_ && has_slack(*packed_, top, bottom)) {
    terms.rows = packed_->data + top * packed_->row_stride - skew_;
    terms.stride = packed_->row_stride;
  } else {
    copy_rows(top, bottom);
  }
  lookahead.follow(top);
  kernel_for(sweeps, opened)(sweeps, static_cast<uint16_t>(stretches_.slope()), terms, lookahead);
}

// Whether these rows can be read in whole strips, which overrun both ends, within the array.
bool VerticalSums::has_slack(const PackedRows& rows, int top, int bottom) const {
  const auto [data, stride, unused, array] = rows;
  const ptrdiff_t start = data - array.data() - static_cast<ptrdiff_t>(skew_);
  const auto [lowest, highest] = std::minmax({start + top * stride, start + (bottom - 1) * stride});
  return lowest >= 0 && highest + round_up(skew_ + length_, kStripWidth) <= array.size();
}

void VerticalSums::copy_rows(int top, int bottom) {
  uint8_t* to = copies_.data() + skew_;
  for (int y = top; y < bottom; ++y, to += copy_stride_) {
    if (packed_) {
      std::copy_n(packed_->data + y * packed_->row_stride, length_, to);
      continue;
    }
    const Row row = source_->row(y);
    for (int c = 0; c < channels_; ++c) std::copy_n(row[c], width_, to + c * channel_stride_);
  }
}

}  // namespace headrace::HEADRACE_ISA
