// A filter window is multiplied in its stored layout, a piece (see vectors.h) at a time, by weights
// in the same layout. The products are then added up by channel: first the lanes, which leaves one
// lane for each row, and then, by transposing eight outputs, the values within a lane.
#include "kernels/horizontal_sums.h"

#include <numeric>
#include <utility>

#include "plan/stretches.h"

namespace headrace::HEADRACE_ISA {
namespace {

constexpr int kLaneShorts = kLaneBytes / 2;
constexpr int kPieceShorts = kPieceLanes * kLaneShorts;
constexpr int kMostTaps = 2 * Stretches::kMostScale;
// The lookahead prefetches once for this many lanes of products.
constexpr int kLanesPerPrefetch = kVectorBytes == 64 ? 18 : 24;

// A lane holds whole pixels. If they don't fill it, a piece's pixels are centred on its middle.
template <int kPixelStride>
struct Piece {
  static constexpr int kSpare = kLaneShorts % kPixelStride;
  static constexpr int kLead = (kPieceLanes - 1) * kSpare;
  static constexpr int kPixels = kLaneShorts / kPixelStride * kPieceLanes;
  // Loads overrun the row by the quarter window that the edge cuts off, and a piece's padding.
  static_assert((kMostTaps / 4 + 1) * kPixelStride + kPieceShorts <= kRowSlack / 2);
};

// Returns one lane for each row, which holds that row's products summed over the window's pieces.
template <int kPixelStride, int kCount>
[[gnu::always_inline]] inline U16 multiply_window(const HorizontalSums::Rows& rows, size_t start,
                                                  const uint16_t* weights) {
  std::array<U16, kPieceLanes> sums{};
#pragma GCC unroll 16
  for (size_t n = 0; n < kCount; ++n) {
    const U16 weight = repeat_piece(weights + n * kPieceShorts);
    const size_t at = start + n * Piece<kPixelStride>::kPixels * kPixelStride;
#pragma GCC unroll 2
    for (size_t v = 0; v < sums.size(); ++v) {
      const U16 values = load_pieces([&](size_t piece) { return rows[v * kPieces + piece] + at; });
      sums[v] += multiply_high(values, weight);
    }
  }
#if HEADRACE_VECTOR_BYTES == 16
  return sums[0];
#else
  const auto [first, second] = unzip_lanes(sums[0], sums[1]);
  return drop_shorts<Piece<kPixelStride>::kLead>(first) + second;
#endif
}

// Prefetches the next output rows, since a batch is seldom in the cache. Eight blocks fill a cache
// line, so each block fetches for at most one channel.
template <int kPixelStride>
[[gnu::always_inline]] inline void fetch_next_rows(const PlanarRows& out, size_t left) {
  const size_t channel = left / HorizontalSums::kBlockWidth % 8;
  if (channel >= kPixelStride) return;
#pragma GCC unroll 4
  for (int y = kLanes; y < 2 * kLanes; ++y) __builtin_prefetch(out.line(y, channel) + left, 1);
}

}  // namespace

void HorizontalSums::prepare(const Axis& axis, int pixel_stride) {
  if (taps_.axis == axis && pixel_stride_ == pixel_stride) return;
  pixel_stride_ = 0;  // invalid until done, in case an allocation throws
  find_taps(axis, Sampling::bilinear, kWeightBits, taps_);
  static constexpr std::array kArrange = {&HorizontalSums::arrange<1>, &HorizontalSums::arrange<2>,
                                          &HorizontalSums::arrange<3>, &HorizontalSums::arrange<4>};
  (this->*kArrange[pixel_stride - 1])();
  pixel_stride_ = pixel_stride;
}

template <int kPixelStride>
void HorizontalSums::arrange() {
  constexpr int kPixels = Piece<kPixelStride>::kPixels;
  static constexpr auto kFilters = []<int... kFewer>(std::integer_sequence<int, kFewer...>) {
    return std::array{&HorizontalSums::filter<kPixelStride, kFewer + 1>...};
  }(std::make_integer_sequence<int, kMostTaps / kPixels>());
  const size_t pieces = divide_up(taps_.count, kPixels);
  filter_ = kFilters[pieces - 1];

  const size_t width = taps_.starts.size();
  const size_t size = pieces * kPieceShorts;  // of an output's weights
  const size_t table_size = std::max<size_t>(width, kBlockWidth) * size;
  uint16_t* const table = weights_.reserve(table_size);
  std::fill_n(table, table_size, 0);
  for (size_t x = 0; x < width; ++x) {
    uint16_t* const window = table + x * size + Piece<kPixelStride>::kLead;
    for (ptrdiff_t tap = 0; tap < taps_.count; ++tap) {
      std::fill_n(window + tap / kPixels * kPieceShorts + tap % kPixels * kPixelStride,
                  kPixelStride, taps_.weights[x * taps_.count + tap]);
    }
  }
  find_blocks(size, kPixelStride);
}

// With round sizes, the weights soon repeat. Blocks then share the first period's weights, which
// leaves more of the cache to the sums.
void HorizontalSums::find_blocks(size_t output_weights, size_t pixel_stride) {
  const size_t width = taps_.starts.size();
  const size_t period = taps_.axis.scaled / std::gcd(taps_.axis.scaled, taps_.axis.source.length);
  const auto weights = [&](size_t x) { return weights_.data() + x * output_weights; };
  last_block_ = std::max<size_t>(width, kBlockWidth) - kBlockWidth;
  blocks_.assign(divide_up<size_t>(width, kBlockWidth), {});
  for (size_t n = 0; n < blocks_.size(); ++n) {
    const size_t left = std::min(n * kBlockWidth, last_block_);
    const size_t twin = left == 0 ? 0 : (left - 1) % period + 1;  // the edge cuts the first window
    const bool same = std::equal(weights(left), weights(left + kBlockWidth), weights(twin));
    blocks_[n].weights = weights(same ? twin : left);
    for (size_t x = left; x < std::min(left + kBlockWidth, width); ++x)
      blocks_[n].starts[x - left] = taps_.starts[x] * pixel_stride;
  }
}

template <int kPixelStride, int kCount>
void HorizontalSums::filter(const Rows& given, const Gains& gains, const PlanarRows& planes,
                            Lookahead& shared) const {
  constexpr int kFractionBits = Stretches::kGainBits - 16;
  constexpr int kPrefetches =
      divide_up(kBlockWidth * kCount * kLanes * kPieceLanes, kLanesPerPrefetch);
  // Local copies, so that the compiler knows that the stores don't change them.
  const PlanarRows out = planes;
  const size_t last_block = last_block_;
  Lookahead lookahead = shared;
  Rows rows = given;
  for (const uint16_t*& row : rows) row -= Piece<kPixelStride>::kLead;
  const U16 gain = load_lanes<U16>([&](size_t lane) { return &gains[lane]; });
  const U16 bias = multiply_high(as<U16>(shorts(lost_units(taps_.count))), gain) +
                   as<U16>(shorts(1 << (kFractionBits - 1)));

  size_t left = 0;
  for (const Block& block : blocks_) {
    const uint16_t* weights = block.weights;
    std::array<U16, kBlockWidth> tile;
#pragma GCC unroll 8
    for (size_t n = 0; n < tile.size(); ++n, weights += size_t{kCount} * kPieceShorts) {
      lookahead.take_share<kPrefetches, kBlockWidth>(n);
      tile[n] = finished(multiply_window<kPixelStride, kCount>(rows, block.starts[n], weights));
    }
    fetch_next_rows<kPixelStride>(out, left);
    tile = transposed(tile);
#pragma GCC unroll 4
    for (int c = 0; c < kPixelStride; ++c) {
      U16 sum{};
#pragma GCC unroll 8
      for (int n = c; n < kLaneShorts - Piece<kPixelStride>::kSpare; n += kPixelStride)
        sum += tile[n];
      const auto levels = as<I16>((multiply_high(sum, gain) + bias) >> kFractionBits);
      store_half_lanes(pack(levels, levels), [&](ptrdiff_t y) { return out.line(y, c) + left; });
    }
    left = std::min(left + kBlockWidth, last_block);
  }
  shared = lookahead;
}

}  // namespace headrace::HEADRACE_ISA
