#include "kernels/reduce.h"

namespace headrace::HEADRACE_LEVEL {
namespace {

constexpr int kFractionBits = 7;
constexpr int kWeightBits = 15;
// Rounding a weight, and then a term, costs at most 1/256 of a level each. Up to this scale, with
// 30 terms in each direction, that stays under the half level that Pillow's own rounding leaves us.
constexpr int64_t kMostScale = 15;
// Below this the ring of the other order is faster.
constexpr int64_t kLeastScale = 2;
constexpr int kLeastRows = 8;  // with fewer, a band would be far larger than the image
// The processor's own prefetcher stops at the end of each page.
constexpr size_t kLookAhead = 4096;

using Tile = std::array<I16, 8>;

// Transposes each lane's 8 x 8 values, as in kernels/planes.cpp.
[[gnu::always_inline]] inline Tile transposed(Tile tile) {
#pragma GCC unroll 3
  for (int round = 0; round < 3; ++round) {
    Tile next;
#pragma GCC unroll 4
    for (size_t n = 0; n < 4; ++n) {
      const auto zipped = zip<2>(tile[n], tile[n + 4]);
      next[2 * n] = zipped.low;
      next[2 * n + 1] = zipped.high;
    }
    tile = next;
  }
  return tile;
}

struct Share {
  int16_t* sums;
  int16_t weight;
};

// Adds a row to the sums of the outputs that it has a share in. It reads only `count` bytes.
template <size_t kShares>
void spread(const uint8_t* bytes, size_t count, const std::array<Share, kShares> shares) {
  const auto add = [&](const uint8_t* from, size_t x) {
    const I16 levels = widen_to_shorts(from) << kFractionBits;
#pragma GCC unroll 2
    for (const auto [sums, weight] : shares) {
      store(sums + x, load<I16>(sums + x) + multiply_fraction(levels, shorts(weight)));
    }
  };
  size_t x = 0;
  for (; x + 64 <= count; x += 64) {
    __builtin_prefetch(bytes + x + kLookAhead);
#pragma GCC unroll 8
    for (size_t at = 0; at < 64; at += kShorts) add(bytes + x + at, x + at);
  }
  for (; x + kShorts <= count; x += kShorts) add(bytes + x, x);
  if (x < count) {
    std::array<uint8_t, kShorts> rest{};
    std::copy(bytes + x, bytes + count, rest.begin());
    add(rest.data(), x);
  }
}

}  // namespace

bool Reducer::suits(const Pass& pass) {
  const auto moderate = [](const Axis& axis) {
    return axis.source.length <= kMostScale * axis.scaled;
  };
  return pass.sampling == Sampling::bilinear && moderate(pass.down) && moderate(pass.across) &&
         pass.down.source.length >= kLeastScale * pass.down.scaled && pass.down.scaled >= kLeastRows;
}

void Reducer::run(const Pass& pass, Size source_size, int channels, RowSource& source,
                  RowSink& sink) {
  find_taps(pass.down, pass.sampling, kWeightBits, down_);
  find_taps(pass.across, pass.sampling, kWeightBits, across_);
  order_ = {0, pass.size().height, down_.starts.front() > down_.starts.back()};
  source_width_ = source_size.width;
  channels_ = channels;
  packed_ = source.packed();
  pixel_step_ = packed_ ? packed_->pixel_stride : 1;
  channel_step_ = packed_ ? 1 : round_up(source_width_, kShorts);
  const size_t length = packed_ ? source_width_ * pixel_step_ : channels * channel_step_;
  // An odd number of cache lines keeps a band's rows in different sets of the cache.
  stride_ = round_up<size_t>(length, 32) | 32;
  sums_.reserve(kRingRows * stride_);
  columns_.reserve(stride_ * kShorts);

  const auto start = [&](int n) { return down_.starts[order_[n]]; };
  int begun = 0;
  int y = start(0);
  for (int n = 0; n < order_.length; ++n) {
    for (const int end = std::min(start(n) + down_.count, source_size.height); y < end; ++y) {
      for (; begun < order_.length && start(begun) <= y; ++begun) {
        std::fill_n(sums(begun), stride_, 0);
      }
      add_row(source, y, n, begun);
    }
    if (n % kShorts == kShorts - 1 || n == order_.length - 1) {
      finish_band(n - n % kShorts, n % kShorts + 1, sink);
    }
  }
}

// Of the outputs from `first` to `end`, at most two have a weight here: their windows are triangles
// that end at their neighbours' centres.
void Reducer::add_row(RowSource& source, int y, int first, int end) {
  std::array<Share, 2> shares{};
  size_t count = 0;
  for (int n = first; n < end && count < shares.size(); ++n) {
    const size_t output = order_[n];
    shares[count] = {sums(n), down_.weights[output * down_.count + y - down_.starts[output]]};
    count += shares[count].weight != 0 ? 1 : 0;
  }
  const auto add = [&](const uint8_t* bytes, size_t length) {
    if (count == 2) spread(bytes, length, shares);
    if (count == 1) spread<1>(bytes, length, {shares[0]});
  };
  if (packed_) {
    add(packed_->data + y * packed_->row_stride, (source_width_ - 1) * pixel_step_ + channels_);
    return;
  }
  const Row row = source.row(y);
  for (int c = 0; c < channels_; ++c) {
    add(row[c], channel_step_);
    for (size_t n = 0; n < count; ++n) shares[n].sums += channel_step_;
  }
}

// A last band that is short goes along with whatever the ring holds.
void Reducer::transpose_band(int first) {
  std::array<const int16_t*, kShorts> rows{};
  for (int n = 0; n < kShorts; ++n) rows[n] = sums(std::min(first + n, order_.length - 1));
  int16_t* to = columns_.data();
  for (size_t x = 0, length = stride_; x < length; x += 8, to += ptrdiff_t{8} * kShorts) {
    Tile tile;
#pragma GCC unroll 8
    for (int n = 0; n < 8; ++n) {
      tile[n] = load_lanes<I16>([&](int lane) { return rows[lane * 8 + n] + x; });
    }
    store(to, transposed(tile));
  }
}

inline I16 Reducer::filter_columns(int x, int channel) const {
  const int start = across_.starts[x];
  const int16_t* weights = &across_.weights[static_cast<size_t>(x) * across_.count];
  const int16_t* column = columns_.data() + (start * pixel_step_ + channel * channel_step_) * kShorts;
  I16 sum = shorts(1 << (kFractionBits - 1));
  for (int tap = 0, count = std::min(across_.count, source_width_ - start); tap < count; ++tap) {
    sum += multiply_fraction(load<I16>(column + tap * pixel_step_ * kShorts), shorts(weights[tap]));
  }
  return sum >> kFractionBits;
}

void Reducer::finish_band(int first, int count, RowSink& sink) {
  transpose_band(first);
  const int width = static_cast<int>(across_.starts.size());
  const size_t stride = round_up(width, kLaneBytes);
  uint8_t* out = out_.reserve(stride * channels_ * kShorts + kRowSlack);
  const auto line = [&](size_t n, int channel) { return out + (n * channels_ + channel) * stride; };
  for (int x = 0; x < width; x += kLaneBytes) {
    for (int c = 0; c < channels_; ++c) {
      std::array<Tile, 2> tiles;
      for (int n = 0; n < kLaneBytes; ++n) {
        tiles[n / 8][n % 8] = filter_columns(std::min(x + n, width - 1), c);
      }
      tiles = {transposed(tiles[0]), transposed(tiles[1])};
      for (size_t n = 0; n < 8; ++n) {
        using Lanes = std::array<std::array<uint8_t, kLaneBytes>, kLanes>;
        const auto lanes = as<Lanes>(pack(tiles[0][n], tiles[1][n]));
        for (size_t lane = 0; lane < kLanes; ++lane) store(line(lane * 8 + n, c) + x, lanes[lane]);
      }
    }
  }
  for (int n = 0; n < count; ++n) {
    Row row{};
    for (int c = 0; c < channels_; ++c) row[c] = line(n, c);
    sink.put(order_[first + n], row);
  }
}

}  // namespace headrace::HEADRACE_LEVEL
