// A window is multiplied as it lies, a piece at a time, by weights that are laid out like it. What
// remains is to add up each product's values by channel: first its lanes, which leaves a lane for
// each row, and then, by transposing eight outputs, the values within a lane.
#include "kernels/sums_across.h"

#include <utility>

#include "kernels/stretches.h"

namespace headrace::HEADRACE_LEVEL {
namespace {

constexpr int kLaneShorts = kLaneBytes / 2;
constexpr int kPieceShorts = kPieceLanes * kLaneShorts;
// A step of the lookahead for each 24 lanes of products.
constexpr int kPiecesForStep = 24 / (kLanes * kPieceLanes);

// A lane holds whole pixels. If they don't fill it, a piece has them on both sides of its middle.
template <int kStep>
struct Piece {
  static constexpr int kSpare = kLaneShorts % kStep;
  static constexpr int kLead = (kPieceLanes - 1) * kSpare;
  static constexpr int kPixels = kLaneShorts / kStep * kPieceLanes;
  // Where shuffles can repeat a weight for each channel, a smaller table stays in the cache.
  static constexpr bool kRepeats = kLanes > 1 && kStep > 1;
  static constexpr int kWeights = kRepeats ? kPixels : kPieceShorts;
  // The edge cuts a quarter off a window, and its last piece is padded.
  static_assert((Stretches::kMostTaps / 4 + 1) * kStep + kPieceShorts <= kRowSlack / 2);

  static void put_weight(uint16_t* to, ptrdiff_t pixel, uint16_t weight) {
    if constexpr (kRepeats) {
      to[pixel] = weight;
    } else {
      std::fill_n(to + kLead + pixel * kStep, kStep, weight);
    }
  }

  static U16 weights(const uint16_t* from) {
    if constexpr (kRepeats) {
      static constexpr auto kPlaces = [] {
        std::array<uint16_t, kShorts> places{};
        for (int n = 0; n < kShorts; ++n) {
          const int at = n % kPieceShorts - kLead;
          places[n] = at < 0 || at >= kPixels * kStep ? 0x8080 : at / kStep * 0x0202 + 0x0100;
        }
        return places;
      }();
      return as<U16>(shuffle(repeat_lane(from), as<U8>(kPlaces)));
    } else {
      return repeat_piece(from);
    }
  }
};

// Each lane has one row's products, added up to a lane's worth.
template <int kStep, int kCount>
[[gnu::always_inline]] inline U16 multiply_window(const SumsAcross::Rows& rows, size_t start,
                                                  const uint16_t* weights) {
  std::array<U16, kPieceLanes> sums{};
#pragma GCC unroll 16
  for (size_t n = 0; n < kCount; ++n) {
    const U16 weight = Piece<kStep>::weights(weights + n * Piece<kStep>::kWeights);
    const size_t at = start + n * Piece<kStep>::kPixels * kStep;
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
  return drop_shorts<Piece<kStep>::kLead>(first) + second;
#endif
}

}  // namespace

void SumsAcross::prepare(const Axis& axis, int pixel_step) {
  if (taps_.axis == axis && pixel_step_ == pixel_step) return;
  pixel_step_ = 0;  // in case memory runs out
  find_taps(axis, Sampling::bilinear, Stretches::kWeightBits, taps_);
  static constexpr std::array kArrange = {&SumsAcross::arrange<1>, &SumsAcross::arrange<2>,
                                          &SumsAcross::arrange<3>, &SumsAcross::arrange<4>};
  (this->*kArrange[pixel_step - 1])();
  pixel_step_ = pixel_step;
}

template <int kStep>
void SumsAcross::arrange() {
  constexpr int kPixels = Piece<kStep>::kPixels;
  constexpr int kWeights = Piece<kStep>::kWeights;
  static constexpr auto kFilters = []<int... kFewer>(std::integer_sequence<int, kFewer...>) {
    return std::array{&SumsAcross::filter<kStep, kFewer + 1>...};
  }(std::make_integer_sequence<int, Stretches::kMostTaps / kPixels>());
  const size_t pieces = divide_up(taps_.count, kPixels);
  filter_ = kFilters[pieces - 1];

  const size_t width = taps_.starts.size();
  starts_.assign(round_up<size_t>(width, kBlockWidth), 0);
  const size_t size = starts_.size() * pieces * kWeights;
  std::fill_n(weights_.reserve(size + kLaneShorts), size, 0);  // weights() loads a whole lane
  last_block_ = std::max<size_t>(width, kBlockWidth) - kBlockWidth;
  for (size_t slot = 0; slot < starts_.size(); ++slot) {
    const size_t x = std::min(slot, last_block_ + slot % kBlockWidth);
    if (x >= width) break;
    starts_[slot] = static_cast<size_t>(taps_.starts[x]) * kStep;
    for (int tap = 0; tap < taps_.count; ++tap) {
      Piece<kStep>::put_weight(weights_.data() + (slot * pieces + tap / kPixels) * kWeights,
                               tap % kPixels, taps_.weights[x * taps_.count + tap]);
    }
  }
}

template <int kStep, int kCount>
void SumsAcross::filter(const Rows& given, const PlanarRows& planes, Lookahead& shared) const {
  // Copies, which the stores can't alias.
  const PlanarRows out = planes;
  const size_t last_block = last_block_;
  Lookahead lookahead = shared;
  Rows rows = given;
  for (const uint16_t*& row : rows) row -= Piece<kStep>::kLead;
  const U16 bias = spread(doubled(128 + taps_.count / 2));
  const uint16_t* weights = weights_.data();
  const std::span starts(starts_);

  for (size_t slot = 0; slot < starts.size(); slot += kBlockWidth) {
    std::array<U16, kBlockWidth> tile;
#pragma GCC unroll 8
    for (size_t n = 0; n < tile.size(); ++n, weights += kCount * Piece<kStep>::kWeights) {
      for (size_t step = n * kCount / kPiecesForStep; step < (n + 1) * kCount / kPiecesForStep;
           ++step)
        lookahead.step();
      tile[n] = multiply_window<kStep, kCount>(rows, starts[slot + n], weights);
    }
    tile = transposed(tile);
    const size_t x = std::min(slot, last_block);
#pragma GCC unroll 4
    for (int c = 0; c < kStep; ++c) {
      U16 sum = bias;
#pragma GCC unroll 8
      for (int n = c; n < kLaneShorts - Piece<kStep>::kSpare; n += kStep) sum += tile[n];
      const auto levels = as<I16>(sum >> 8);
      store_half_lanes(pack(levels, levels), [&](ptrdiff_t y) { return out.line(y, c) + x; });
    }
  }
  shared = lookahead;
}

}  // namespace headrace::HEADRACE_LEVEL
