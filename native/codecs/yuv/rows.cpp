#include "codecs/yuv/rows.h"

#include <cmath>
#include <cstring>

namespace headrace::HEADRACE_ISA {
namespace {

// Values are scaled to 14 bits, so that one level is 64. Times a weight, one level is 16.
constexpr int kLevelBits = YuvFrame::kMostBits - 8;
constexpr int kWeightBits = 13;
constexpr int kSumBits = kLevelBits + kWeightBits - 15;

YuvRows::Weights weights_for(const YuvFrame& frame) {
  // The limited range is 16 to 235 for luma and 16 to 240 for chroma, at any depth.
  const double full = 255.0 * (1 << (frame.bits - 8)) / ((1 << frame.bits) - 1);
  const double luma = frame.is_full_range ? full : 255.0 / 219;
  const double chroma = frame.is_full_range ? full : 255.0 / 224;
  const auto [red, blue] = frame.matrix;
  const double green = 1 - red - blue;
  const double red_of_v = chroma * 2 * (1 - red);
  const double blue_of_u = chroma * 2 * (1 - blue);
  const auto fixed = [](double weight) {
    return static_cast<int>(std::lround(std::ldexp(weight, kWeightBits)));
  };
  return {fixed(luma), fixed(red_of_v), fixed(-blue_of_u * blue / green),
          fixed(-red_of_v * red / green), fixed(blue_of_u)};
}

// Sums wrap, so that values above the frame's depth give some colour and no undefined behaviour.
inline I16 plus(I16 a, I16 b) { return as<I16>(as<U16>(a) + as<U16>(b)); }

template <class Value>
I16 scaled(const uint8_t* line, int x, int bits) {
  if constexpr (sizeof(Value) == 1) return widen_to_shorts(line + x) << kLevelBits;
  return as<I16>(load<U16>(line + x * sizeof(Value)) << (YuvFrame::kMostBits - bits));
}

}  // namespace

void YuvRows::open(const YuvFrame& frame, Rect region) {
  frame_ = frame;
  lead_ = region.left % frame.subsampling.width;
  region_ = {region.top, region.left - lead_, region.height, region.width + lead_};
  weights_ = weights_for(frame);
  chroma_row_ = -1;
  yuv_.reserve(2 * region_.width + kRowSlack);
  rgb_.reserve(region_.width + 1, 3);
}

// `count` values that may be read past. At a plane's end, those are a copy in `spare`.
const uint8_t* YuvRows::line(int plane, int y, int x, int count, uint8_t* spare) const {
  const size_t value_bytes = frame_.bits > 8 ? 2 : 1;
  const Bytes rest = frame_.planes[plane].subspan(y * frame_.strides[plane] + x * value_bytes);
  if (rest.size() >= count * value_bytes + kRowSlack) return rest.data();
  std::memcpy(spare, rest.data(), count * value_bytes);
  return spare;
}

// One value for each pixel.
template <class Value>
const uint8_t* YuvRows::chroma_line(int plane, int y) {
  uint8_t* out = yuv_[plane];
  if (frame_.subsampling.width == 1) return line(plane, y, region_.left, region_.width, out);
  const int count = divide_up(region_.width, 2);
  const uint8_t* from = line(plane, y, region_.left / 2, count, yuv_[3]);
  if constexpr (sizeof(Value) == 1) {
    for (ptrdiff_t x = 0; x < count; x += kShorts) {
      const auto values = as<U16>(widen_to_shorts(from + x));
      store(out + 2 * x, values | values << 8);
    }
  } else {
    for (ptrdiff_t x = 0; x < count; ++x) {
      store(out + 4 * x, load<uint16_t>(from + 2 * x) * 0x10001U);
    }
  }
  return out;
}

template <class Value>
void YuvRows::convert(int y) {
  if (const int row = y / frame_.subsampling.height; row != chroma_row_) {
    chroma_ = {chroma_line<Value>(1, row), chroma_line<Value>(2, row)};
    chroma_row_ = row;
  }
  const uint8_t* lumas = line(0, y, region_.left, region_.width, yuv_[0]);
  const uint8_t* us = chroma_[0];
  const uint8_t* vs = chroma_[1];
  const Weights weights = weights_;
  const int bits = frame_.bits;
  const I16 black = shorts(frame_.is_full_range ? 0 : -(16 << kLevelBits));
  const I16 grey = shorts(-(128 << kLevelBits));
  const auto colours = [&](int x) {
    const auto times = [](I16 value, int weight) {
      return multiply_fraction(value, shorts(weight));
    };
    const I16 u = plus(scaled<Value>(us, x, bits), grey);
    const I16 v = plus(scaled<Value>(vs, x, bits), grey);
    const I16 luma = plus(times(plus(scaled<Value>(lumas, x, bits), black), weights.luma),
                          shorts(1 << (kSumBits - 1)));
    const I16 green = plus(times(u, weights.green_of_u), times(v, weights.green_of_v));
    return std::array{plus(luma, times(v, weights.red_of_v)) >> kSumBits,
                      plus(luma, green) >> kSumBits,
                      plus(luma, times(u, weights.blue_of_u)) >> kSumBits};
  };
  const std::array out{rgb_[0], rgb_[1], rgb_[2]};
  for (int x = 0, width = region_.width; x < width; x += kVectorBytes) {
    const auto low = colours(x);
    const auto high = colours(x + kShorts);
#pragma GCC unroll 3
    for (size_t c = 0; c < out.size(); ++c) store(out[c] + x, narrow(low[c], high[c]));
  }
}

Row YuvRows::row(int y) {
  y += region_.top;
  if (frame_.matrix.red == 0) {
    const auto of = [&](int plane) {
      return line(plane, y, region_.left, region_.width, rgb_[plane]);
    };
    return {of(2), of(0), of(1)};
  }
  frame_.bits > 8 ? convert<uint16_t>(y) : convert<uint8_t>(y);
  return {rgb_[0] + lead_, rgb_[1] + lead_, rgb_[2] + lead_};
}

}  // namespace headrace::HEADRACE_ISA
