// Note [Overflow]: libjpeg's C and SIMD code agree unless a 16-bit product or sum wraps, or a pixel
// is more than 512 from mid-grey before clipping. We saturate where they would wrap, and our 32-bit
// sums have room for any 16-bit input. The DCT keeps a block's energy, so any value large enough to
// wrap puts some pixel beyond kFarthest. Checking the pixels therefore catches every overflow.
#include "codecs/jpeg/idct.h"

#include "codecs/jpeg/codebook.h"
#include "core/errors.h"

namespace headrace::HEADRACE_ISA {
namespace {

using Eight = std::array<I16, 8>;
using Sums = std::array<I32, 8>;

constexpr int kMidGrey = 128;
constexpr int kFarthest = 500;

// The one-dimensional inverse DCT, on inputs zipped in pairs. The constants are libjpeg's 13-bit
// ones, multiplied out so that each output is a few dot products.
[[gnu::always_inline]] inline Sums butterflies(I16 in04, I16 in26, I16 in13, I16 in57,
                                               int rounding) {
  const I32 sum = dot_pairs(in04, pairs(8192, 8192)) + rounding;
  const I32 difference = dot_pairs(in04, pairs(8192, -8192)) + rounding;
  const I32 outer = dot_pairs(in26, pairs(10703, 4433));
  const I32 inner = dot_pairs(in26, pairs(4433, -10704));
  const std::array even = {sum + outer, difference + inner, difference - inner, sum - outer};
  const std::array odd = {
      dot_pairs(in13, pairs(11363, 9633)) + dot_pairs(in57, pairs(6437, 2260)),
      dot_pairs(in13, pairs(9633, -2259)) + dot_pairs(in57, pairs(-11362, -6436)),
      dot_pairs(in13, pairs(6437, -11362)) + dot_pairs(in57, pairs(2261, 9633)),
      dot_pairs(in13, pairs(2260, -6436)) + dot_pairs(in57, pairs(9633, -11363))};
  Sums out;
#pragma GCC unroll 4
  for (int n = 0; n < 4; ++n) {
    out[n] = even[n] + odd[n];
    out[7 - n] = even[n] - odd[n];
  }
  return out;
}

// The sums for the first and for the last four blocks of each lane.
template <class Input>
[[gnu::always_inline]] inline Halves<Sums> transform(Input in, int rounding) {
  const auto in04 = zip<2>(in(0), in(4));
  const auto in26 = zip<2>(in(2), in(6));
  const auto in13 = zip<2>(in(1), in(3));
  const auto in57 = zip<2>(in(5), in(7));
  return {butterflies(in04.low, in26.low, in13.low, in57.low, rounding),
          butterflies(in04.high, in26.high, in13.high, in57.high, rounding)};
}

// Converts the second pass's sums, four blocks in each lane, into 8 adjacent bytes for each block.
class LineWriter {
 public:
  static constexpr int kRounding = (kMidGrey << 18) + (1 << 17);

  [[gnu::always_inline]] void write(const Sums& x, uint8_t* line) {
    const auto left = zip<4>(pixels(x[0], x[1]), pixels(x[2], x[3]));
    const auto right = zip<4>(pixels(x[4], x[5]), pixels(x[6], x[7]));
    const auto blocks = zip<4>(pack(left.low, left.high), pack(right.low, right.high));
    store(line, blocks.low);
    store(line + kVectorBytes, blocks.high);
  }

  bool overflowed() const {
    const I16 beyond = darkest_ < kMidGrey - kFarthest || brightest_ > kMidGrey + kFarthest;
    return find_byte(as<U8>(beyond), 0xFF) != kVectorBytes;
  }

 private:
  // Interleaves two columns. Taking high halves also drops 16 of the 18 fractional bits for free.
  [[gnu::always_inline]] I16 pixels(I32 even, I32 odd) {
    const I16 both = interleave_high_halves(even, odd) >> 2;
    darkest_ = smaller(darkest_, both);
    brightest_ = larger(brightest_, both);
    return both;
  }

  I16 darkest_{};
  I16 brightest_{};
};

}  // namespace

void InverseDct::prepare(const jpeg::Quantizers& quantizers) {
  if (clamped_ > 0 && quantizers == quantizers_) return;
  for (int k = 0; k < jpeg::kBlockValues; ++k) {
    scales_[kRowMajorIndex[k]] = {shorts(quantizers[k]),
                                  shorts(INT16_MAX / std::max<int>(quantizers[k], 1))};
  }
  const bool large = *std::ranges::max_element(quantizers) > INT16_MAX >> jpeg::kLargestAcSize;
  clamped_ = large ? jpeg::kBlockValues : 1;
  quantizers_ = quantizers;
}

void InverseDct::run(Coefficients& coefficients, uint8_t* lines, size_t line_stride) const {
  for (int k = 0; k < clamped_; ++k) {
    coefficients[k] = larger(smaller(coefficients[k], scales_[k].limit), -scales_[k].limit);
  }
  std::array<Eight, 8> columns;
  for (size_t x = 0; x < 8; ++x) {
    const auto dequantized = [&](size_t y) {
      return coefficients[y * 8 + x] * scales_[y * 8 + x].quantizer;
    };
    const auto [low, high] = transform(dequantized, 1 << 10);
#pragma GCC unroll 8
    for (int y = 0; y < 8; ++y) columns[x][y] = pack(low[y] >> 11, high[y] >> 11);
  }
  LineWriter writer;
  for (int y = 0; y < 8; ++y, lines += line_stride) {
    const auto [low, high] = transform([&](int x) { return columns[x][y]; }, LineWriter::kRounding);
    writer.write(low, lines);
    writer.write(high, lines + ptrdiff_t{2} * kVectorBytes);
  }
  if (writer.overflowed()) throw Declined("JPEG whose values overflow");
}

}  // namespace headrace::HEADRACE_ISA
