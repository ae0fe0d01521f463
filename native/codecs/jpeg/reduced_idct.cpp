#include "codecs/jpeg/reduced_idct.h"

#include <bit>

namespace headrace::HEADRACE_ISA {
namespace {

constexpr int kFractionBits = 4;

// A frequency's weight in the middle of one of `side` equal parts of a block, in 15 bits.
constexpr int weight(int frequency, int part, int side) {
  constexpr std::array kHalfCosines = {16384, 16069, 15137, 13623, 11585, 9102, 6270, 3196, 0};
  if (frequency == 0) return kHalfCosines[4];
  int angle = (2 * part + 1) * frequency * (jpeg::kBlockSide / side) % 32;  // in sixteenths of pi
  angle = std::min(angle, 32 - angle);
  return angle <= 8 ? kHalfCosines[angle] : -kHalfCosines[16 - angle];
}

template <int kSide, class Input>
[[gnu::always_inline]] inline std::array<I16, kSide> transform_line(Input in) {
  std::array<I16, kSide> out{};
#pragma GCC unroll 8
  for (int part = 0; part < kSide; ++part) {
#pragma GCC unroll 8
    for (int k = 0; k < kSide; ++k)
      out[part] += multiply_fraction(in(k), shorts(weight(k, part, kSide)));
  }
  return out;
}

// Undoes block_of(), for a vector that has one element for each pair of blocks.
template <class Pairs>
inline I16 in_block_order(I16 values) {
  constexpr int kCount = kVectorBytes / sizeof(Pairs{}[0]);
  Pairs ordered{};
#pragma GCC unroll 16
  for (int n = 0; n < kCount; ++n)
    ordered[n] = as<Pairs>(values)[n % kLanes * (kCount / kLanes) + n / kLanes];
  return as<I16>(ordered);
}

template <size_t kWidth>
[[gnu::always_inline]] inline void write_line(const std::array<I16, kWidth>& columns,
                                              uint8_t* line) {
  const auto level = [&](size_t x) {
    const I16 rounded = (columns[x] + (257 << (kFractionBits - 1))) >> kFractionBits;
    return smaller(larger(rounded, I16{}), shorts(255));
  };
  const auto two = [&](size_t x) {
    return as<I16>(as<U16>(level(x)) | as<U16>(level(x + 1)) << 8);
  };
  const auto four = [&](size_t x) { return zip<2>(two(x), two(x + 2)); };
  if constexpr (kWidth == 1) {
    const I16 levels = in_block_order<U32>(level(0));
    store(line, narrow(levels, levels));  // the next blocks overwrite the second half
  } else if constexpr (kWidth == 2) {
    store(line, in_block_order<U32>(two(0)));
  } else if constexpr (kWidth == 4) {
    const auto [low, high] = four(0);
    store(line, std::array{in_block_order<I64>(low), in_block_order<I64>(high)});
  } else {
    const auto left = four(0);
    const auto right = four(4);
    store(line, std::array{zip<4>(left.low, right.low), zip<4>(left.high, right.high)});
  }
}

template <int kHeight, int kWidth>
void transform(const Coefficients& coefficients, const ReducedDct::Scales& scales, uint8_t* lines,
               size_t line_stride) {
  std::array<std::array<I16, kHeight>, kWidth> columns;
  for (size_t x = 0; x < kWidth; ++x) {
    columns[x] = transform_line<kHeight>(
        [&](size_t y) { return as<I16>(as<U16>(coefficients[y * 8 + x]) * scales[y * 8 + x]); });
  }
  for (size_t y = 0; y < kHeight; ++y) {
    write_line(transform_line<kWidth>([&](size_t x) { return columns[x][y]; }),
               lines + y * line_stride);
  }
}

template <int kHeight>
constexpr std::array kByWidth = {transform<kHeight, 1>, transform<kHeight, 2>,
                                 transform<kHeight, 4>, transform<kHeight, 8>};

}  // namespace

void ReducedDct::prepare(const jpeg::Quantizers& quantizers, const jpeg::ComponentCover& cover) {
  // The other coefficients hold anything, which these zeros cancel.
  scales_ = {};
  for (int k = 0; k < cover.coefficients; ++k)
    scales_[kRowMajorIndex[k]] = quantizers[k] << kFractionBits;
  static constexpr std::array kBySize = {kByWidth<1>, kByWidth<2>, kByWidth<4>, kByWidth<8>};
  const auto doublings = [](unsigned side) { return std::countr_zero(side); };
  transform_ = kBySize[doublings(cover.block_size.height)][doublings(cover.block_size.width)];
}

}  // namespace headrace::HEADRACE_ISA
