// Each lane makes 8 adjacent outputs, as two "quads" of four 32-bit sums.
//
// Up to a scale of about 3, all the pixels of a quad lie within 16 bytes: one load brings them, and
// a shuffle lines up two taps for each output. Beyond that, each output is a dot product of its
// own.
#include "kernels/horizontal_filter.h"

namespace headrace::HEADRACE_ISA {

void HorizontalFilter::prepare(const Taps& taps, int source_width, bool overshoots) {
  groups_ = divide_up(static_cast<int>(taps.starts.size()), kShorts);
  shift_ = taps.shift - kFractionBits;
  overshoots_ = overshoots;
  if (kCanShuffle && prepare_shuffles(taps)) return;
  pairs_ = 0;
  prepare_dots(taps, source_width);
}

// Lays out, for each vector of quads: a source offset for each lane, the shuffle for the first pair
// of taps, and the weights of each pair.
bool HorizontalFilter::prepare_shuffles(const Taps& taps) {
  pairs_ = divide_up(taps.count, 2);
  if (pairs_ > kMostPairs) return false;
  const size_t quad_vectors = size_t{2} * groups_;
  const size_t last = taps.starts.size() - 1;
  int32_t* offsets = offsets_.reserve(quad_vectors * kLanes);
  int16_t* vectors = vectors_.reserve(quad_vectors * (1 + pairs_) * kShorts);
  std::fill_n(vectors, quad_vectors * (1 + pairs_) * kShorts, 0);
  for (size_t v = 0; v < quad_vectors; ++v, vectors += ptrdiff_t{1 + pairs_} * kShorts) {
    for (size_t lane = 0; lane < kLanes; ++lane) {
      const size_t first = v / 2 * kShorts + lane * 8 + v % 2 * 4;
      const int offset =
          std::min(taps.starts[std::min(first, last)], taps.starts[std::min(first + 3, last)]);
      *offsets++ = offset;
      for (size_t n = first; n < first + 4 && n <= last; ++n) {
        const int index = taps.starts[n] - offset;
        if (index + 2 * pairs_ > kLaneBytes) return false;
        int16_t* slot = vectors + lane * 8 + (n - first) * 2;
        // A shuffle index of 0x80 gives a zero high byte, which widens the pixels to 16 bits.
        slot[0] = static_cast<int16_t>(0x8000 | index);
        slot[1] = static_cast<int16_t>(0x8000 | (index + 1));
        for (int tap = 0; tap < taps.count; ++tap) {
          slot[(1 + tap / 2) * kShorts + tap % 2] = taps.weights[n * taps.count + tap];
        }
      }
    }
  }
  return true;
}

// Lays out, for each vector of outputs, an offset for each lane and the weights, 8 taps at a time.
void HorizontalFilter::prepare_dots(const Taps& taps, int source_width) {
  const int count = std::min(taps.count, source_width);
  octets_ = divide_up(count, 8);
  const size_t outputs = static_cast<size_t>(groups_) * kShorts;
  int32_t* offsets = offsets_.reserve(outputs);
  int16_t* vectors = vectors_.reserve(outputs * octets_ * 8);
  std::fill_n(offsets, outputs, 0);
  std::fill_n(vectors, outputs * octets_ * 8, 0);
  for (size_t n = 0; n < taps.starts.size(); ++n) {
    const size_t vector = n / kShorts * 8 + n % 8;
    const size_t lane = n % kShorts / 8;
    // A window that the edge cut short moves left, so that no load leaves the row.
    const int offset = std::min(taps.starts[n], source_width - count);
    const int skipped = taps.starts[n] - offset;
    offsets[vector * kLanes + lane] = offset;
    for (int tap = skipped; tap < count; ++tap) {
      vectors[(vector * octets_ + tap / 8) * kShorts + lane * 8 + tap % 8] =
          taps.weights[n * taps.count + tap - skipped];
    }
  }
}

inline I16 HorizontalFilter::finish(I32 first_quads, I32 second_quads) const {
  const I16 levels = pack(first_quads >> shift_, second_quads >> shift_);
  return overshoots_ ? smaller(larger(levels, I16{}), shorts(255 << kFractionBits)) : levels;
}

template <int kPairs, int kChannels>
void HorizontalFilter::apply_shuffles(const uint8_t* const* row, int16_t* __restrict out,
                                      size_t stride) const {
  const int32_t* offsets = offsets_.data();
  const int16_t* vectors = vectors_.data();
  for (int group = 0; group < groups_; ++group, out += kShorts) {
    std::array<std::array<I32, 2>, kChannels> sums{};
#pragma GCC unroll 2
    for (int quad = 0; quad < 2; ++quad) {
#pragma GCC unroll 3
      for (int c = 0; c < kChannels; ++c) {
        const auto pixels = load_lanes<U8>([&](int lane) { return row[c] + offsets[lane]; });
#pragma GCC unroll 4
        for (ptrdiff_t pair = 0; pair < kPairs; ++pair) {
          const I16 indices = load<I16>(vectors) + shorts(2 * static_cast<int>(pair));
          sums[c][quad] += dot_pairs(as<I16>(shuffle(pixels, as<U8>(indices))),
                                     load<I16>(vectors + (1 + pair) * kShorts));
        }
      }
      offsets += kLanes;
      vectors += ptrdiff_t{1 + kPairs} * kShorts;
    }
#pragma GCC unroll 3
    for (int c = 0; c < kChannels; ++c) store(out + c * stride, finish(sums[c][0], sums[c][1]));
  }
}

void HorizontalFilter::apply_dots(const uint8_t* row, int16_t* __restrict out) const {
  const int32_t* offsets = offsets_.data();
  const int16_t* weights = vectors_.data();
  const ptrdiff_t octets = octets_;
  const auto quad = [&] {
    std::array<I32, 4> sums{};
    for (ptrdiff_t octet = 0; octet < octets; octet += 2) {
#pragma GCC unroll 4
      for (int n = 0; n < 4; ++n) {
        const auto address = [&](int lane) { return row + offsets[n * kLanes + lane] + 8 * octet; };
        const auto pixels = zip<1>(load_lanes<I16>(address), I16{});
        const int16_t* from = weights + (n * octets + octet) * kShorts;
        sums[n] += dot_pairs(pixels.low, load<I16>(from));
        if (octet + 1 < octets) sums[n] += dot_pairs(pixels.high, load<I16>(from + kShorts));
      }
    }
    offsets += ptrdiff_t{4} * kLanes;
    weights += 4 * octets * kShorts;
    const auto first = zip<4>(sums[0], sums[1]);
    const auto second = zip<4>(sums[2], sums[3]);
    const auto all = zip<8>(first.low + first.high, second.low + second.high);
    return all.low + all.high;
  };
  for (int group = 0; group < groups_; ++group, out += kShorts) {
    const I32 first = quad();
    store(out, finish(first, quad()));
  }
}

void HorizontalFilter::apply(const Row& row, int channels, int16_t* out, size_t stride) const {
  if constexpr (kCanShuffle) {
    const auto with_pairs = [&]<int kPairs> {
      if (channels == 3) return apply_shuffles<kPairs, 3>(row.data(), out, stride);
      for (int c = 0; c < channels; ++c) apply_shuffles<kPairs, 1>(&row[c], out + c * stride, 0);
    };
    if (pairs_ == 1) return with_pairs.operator()<1>();
    if (pairs_ == 2) return with_pairs.operator()<2>();
    if (pairs_ == 3) return with_pairs.operator()<3>();
    if (pairs_ == kMostPairs) return with_pairs.operator()<kMostPairs>();
  }
  for (int c = 0; c < channels; ++c) apply_dots(row[c], out + c * stride);
}

}  // namespace headrace::HEADRACE_ISA
