#include "codecs/jpeg/colour.h"

namespace headrace::HEADRACE_ISA {
namespace {

// libjpeg's factors have 16 fractional bits. Halved, and without any whole part, they fit 15 bits.
constexpr int kBlueFromCb = (116130 - 65536) / 2;
constexpr int kGreenFromCb = -22554 / 2;
constexpr int kGreenFromCr = -46802 / 2;
constexpr int kRedFromCr = (91881 - 65536) / 2;

// Red's factor is odd, so halving loses a bit. This proves that no result changes.
static_assert([] {
  for (int cr = -128; cr < 128; ++cr) {
    if (cr + ((cr * kRedFromCr + 16384) >> 15) != (cr * 91881 + 32768) >> 16) return false;
  }
  return true;
}());

struct Rgb {
  I16 red;
  I16 green;
  I16 blue;
};

inline Rgb convert(U8 luma, U8 blueness, U8 redness) {
  const auto y = as<I16>(luma);
  const I16 cb = as<I16>(blueness) - 128;
  const I16 cr = as<I16>(redness) - 128;
  // Green's two terms are rounded once, so they are summed in 32 bits.
  const auto green = [](I16 chroma) {
    return (dot_pairs(chroma, pairs(kGreenFromCb, kGreenFromCr)) + 16384) >> 15;
  };
  const auto chroma = zip<2>(cb, cr);
  return {y + cr + multiply_fraction(cr, shorts(kRedFromCr)),
          y + pack(green(chroma.low), green(chroma.high)),
          y + cb + multiply_fraction(cb, shorts(kBlueFromCb))};
}

}  // namespace

void Upsampler::double_row(const uint8_t* near, const uint8_t* far, int count, uint8_t* out) {
  // 4:2:2 has the weights of 4:2:0 with the near row as the far one. Only the rounding differs.
  const uint16_t even_rounding = far != nullptr ? 8 : 4;
  const uint16_t odd_rounding = far != nullptr ? 7 : 8;
  if (far == nullptr) far = near;
  int16_t* sums = sums_.reserve(count + 3 * kShorts) + kShorts;
  for (int x = 0; x < count; x += kShorts) {
    store(sums + x, widen_to_shorts(near + x) * 3 + widen_to_shorts(far + x));
  }
  sums[-1] = sums[0];
  sums[count] = sums[count - 1];
  for (ptrdiff_t x = 0; x < count; x += kShorts) {
    const U16 middle = load<U16>(sums + x) * 3;
    const U16 even = (middle + load<U16>(sums + x - 1) + even_rounding) >> 4;
    const U16 odd = (middle + load<U16>(sums + x + 1) + odd_rounding) >> 4;
    store(out + 2 * x, even | odd << 8);
  }
}

void blend_rows(const uint8_t* near, const uint8_t* far, bool far_is_above, int count,
                uint8_t* out) {
  const I16 rounding = shorts(far_is_above ? 1 : 2);
  const auto blend = [&](int x) {
    return (widen_to_shorts(near + x) * 3 + widen_to_shorts(far + x) + rounding) >> 2;
  };
  for (int x = 0; x < count; x += kVectorBytes)
    store(out + x, narrow(blend(x), blend(x + kShorts)));
}

void repeat_samples(const uint8_t* samples, int factor, int count, uint8_t* out) {
  if (factor == 4) {
    for (ptrdiff_t x = 0; x < count; x += kInts) {
      store(out + 4 * x, as<U32>(widen_to_ints(samples + x)) * 0x01010101U);
    }
    return;
  }
  for (int x = 0; x < count; ++x, out += factor) store(out, samples[x] * 0x01010101U);
}

void ycbcr_to_rgb(const Row& ycbcr, int width, const RowBuffer& rgb) {
  const auto [luma, blueness, redness, unused] = ycbcr;
  uint8_t* red = rgb[0];
  uint8_t* green = rgb[1];
  uint8_t* blue = rgb[2];
  for (int x = 0; x < width; x += kVectorBytes) {
    const auto y = zip<1>(load<U8>(luma + x), U8{});
    const auto cb = zip<1>(load<U8>(blueness + x), U8{});
    const auto cr = zip<1>(load<U8>(redness + x), U8{});
    const Rgb low = convert(y.low, cb.low, cr.low);
    const Rgb high = convert(y.high, cb.high, cr.high);
    store(red + x, pack(low.red, high.red));
    store(green + x, pack(low.green, high.green));
    store(blue + x, pack(low.blue, high.blue));
  }
}

}  // namespace headrace::HEADRACE_ISA
