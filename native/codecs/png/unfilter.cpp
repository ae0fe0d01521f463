// Note [Wavefront]: most filters predict a byte from the pixel to its left, so a row is one chain.
// But a row needs the one above only up to its own column. So each 32-bit element of a vector takes
// one row, a pixel behind the row above, and one step decodes a pixel of every row.
#include "codecs/png/unfilter.h"

#include "codecs/png/codes.h"

namespace headrace::HEADRACE_ISA {
namespace {

enum Filter : uint8_t { kNone, kSub, kUp, kAverage, kPaeth };

using Tile = std::array<U32, 4>;  // 16 bytes of each row

// Paeth's predictor, in 8 bits. If the corner lies between the other two, their distances from the
// estimate are its distances from them, swapped. Each wins if its own is at most half the other's.
inline U8 paeth(U8 left, U8 above, U8 corner) {
  const U8 low = smaller(left, above);
  const U8 high = larger(left, above);
  const U8 to_low = excess(corner, low);
  const U8 to_high = excess(high, corner);
  return to_low <= excess(to_high, to_low)    ? high
         : to_high <= excess(to_low, to_high) ? low
                                              : corner;
}

// Predicts for all filters at once: with its other inputs zero, Paeth's gives Sub, Up or None.
class Predictor {
 public:
  explicit Predictor(I32 filters)
      : left_(as<U8>(filters == int{kSub} || filters == int{kPaeth})),
        above_(as<U8>(filters == int{kUp} || filters == int{kPaeth})),
        corner_(as<U8>(filters == int{kPaeth})),
        average_(as<U8>(filters == int{kAverage})) {}

  U8 undo(U8 filtered, U8 left, U8 above, U8 corner) const {
    const U8 average = rounded_mean(left, above) - ((left ^ above) & 1);
    return filtered + (average & average_) + paeth(left & left_, above & above_, corner & corner_);
  }

 private:
  U8 left_;
  U8 above_;
  U8 corner_;
  U8 average_;
};

// The kBytes bytes from `offset` on, with anything above them.
template <int kBytes>
[[gnu::always_inline]] inline U32 extract(const Tile& tile, int offset) {
  const U32 low = tile[offset / 4] >> 8 * (offset % 4);
  return offset % 4 + kBytes <= 4
             ? low
             : low | tile[(offset / 4 + 1) % 4] << (32 - 8 * (offset % 4)) % 32;
}

template <int kBytes>
[[gnu::always_inline]] inline void insert(Tile& tile, int offset, U32 bytes) {
  bytes &= ~0U >> (32 - 8 * kBytes);
  tile[offset / 4] |= bytes << 8 * (offset % 4);
  if (offset % 4 + kBytes > 4) tile[(offset / 4 + 1) % 4] |= bytes >> (32 - 8 * (offset % 4)) % 32;
}

// A pixel of more than four bytes is decoded in two parts.
template <int kPixelBytes>
void unfilter_wavefront(const Strip& strip) {
  constexpr int kParts = kPixelBytes > 4 ? 2 : 1;
  constexpr int kPartBytes = kPixelBytes / kParts;
  constexpr int kTilePixels = kLaneBytes / kPixelBytes;
  std::array<const uint8_t*, kInts> ins;
  std::array<uint8_t*, kInts> outs;
  I32 filters{};
  I32 columns{};  // of each row's next pixel
  for (int n = 0; n < kInts; ++n) {
    const uint8_t* row = strip.filtered + std::min(n, strip.rows - 1) * strip.filtered_stride;
    filters[n] = *row;
    columns[n] = -n;
    ins[n] = row + 1 - ptrdiff_t{n} * kPixelBytes;
    outs[n] =
        strip.out + (std::min(n, strip.rows) + 1) * strip.out_stride - ptrdiff_t{n} * kPixelBytes;
  }
  const Predictor predictor(filters);
  const uint8_t* top = strip.out;
  std::array<U8, kParts> lefts{};
  std::array<U8, kParts> corners{};
  const size_t end = strip.length + size_t{kPixelBytes} * (strip.rows - 1);
  for (size_t at = 0; at < end; at += size_t{kTilePixels} * kPixelBytes) {
    Tile in;
#pragma GCC unroll 4
    for (int n = 0; n < 4; ++n)
      in[n] = load_lanes<U32>([&](int lane) { return ins[4 * lane + n] + at; });
    in = transposed(in);
    Tile out{};
#pragma GCC unroll 16
    for (int n = 0; n < kTilePixels * kParts; ++n) {
      U8& left = lefts[n % kParts];
      const auto above =
          as<U8>(shift_in(load<uint32_t>(top + at + ptrdiff_t{n} * kPartBytes), as<U32>(left)));
      // Left of the image, zeros give zeros.
      const U32 filtered =
          extract<kPartBytes>(in, n * kPartBytes) & as<U32>(columns >= -(n / kParts));
      left = predictor.undo(as<U8>(filtered), left, above, corners[n % kParts]);
      corners[n % kParts] = above;
      insert<kPartBytes>(out, n * kPartBytes, as<U32>(left));
    }
    columns += kTilePixels;
    out = transposed(out);
#pragma GCC unroll 4
    for (int n = 0; n < 4; ++n)
      store_lanes(as<U8>(out[n]), [&](size_t lane) { return outs[4 * lane + n] + at; });
  }
}

// For None and Up, which masks and drawings mostly have.
void unfilter_vertically(const Strip& strip) {
  const size_t length = strip.length;
  for (int y = 0; y < strip.rows; ++y) {
    const uint8_t* in = strip.filtered + y * strip.filtered_stride;
    const uint8_t* above = strip.out + y * strip.out_stride;
    uint8_t* out = strip.out + (y + 1) * strip.out_stride;
    const U8 uses_above = *in++ == kUp ? ~U8{} : U8{};
    for (size_t x = 0; x < length; x += kVectorBytes)
      store(out + x, load<U8>(in + x) + (load<U8>(above + x) & uses_above));
  }
}

// For at most kInts rows.
void unfilter_together(const Strip& strip) {
  bool looks_left = false;
  for (int y = 0; y < strip.rows; ++y) {
    const uint8_t filter = strip.filtered[y * strip.filtered_stride];
    if (filter > kPaeth) png::decline_damage();
    looks_left |= filter != kNone && filter != kUp;
  }
  if (!looks_left) return unfilter_vertically(strip);
  switch (strip.pixel_bytes) {
    case 1:
      return unfilter_wavefront<1>(strip);
    case 2:
      return unfilter_wavefront<2>(strip);
    case 3:
      return unfilter_wavefront<3>(strip);
    case 4:
      return unfilter_wavefront<4>(strip);
    case 6:
      return unfilter_wavefront<6>(strip);
    default:
      return unfilter_wavefront<8>(strip);
  }
}

}  // namespace

void unfilter(const Strip& strip) {
  for (int top = 0; top < strip.rows; top += kInts) {
    Strip part = strip;
    part.rows = std::min(strip.rows - top, kInts);
    part.filtered += top * strip.filtered_stride;
    part.out += top * strip.out_stride;
    unfilter_together(part);
  }
}

}  // namespace headrace::HEADRACE_ISA
