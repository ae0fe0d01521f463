#include "kernels/interleave.h"

namespace headrace::HEADRACE_ISA {
namespace {

// With the number of channels a constant, compilers vectorise this.
template <size_t kChannels>
void interleave_plainly(const Row& row, size_t width, uint8_t* __restrict to) {
  const Row from = row;
  for (size_t x = 0; x < width; ++x) {
    for (size_t c = 0; c < kChannels; ++c) to[x * kChannels + c] = from[c][x];
  }
}

// A lane of pixels makes three lanes of bytes, and at each byte position a channel appears in just
// one of the three. So one shuffle for each channel positions its values, and blends do the rest.
struct RgbShuffles {
  using Bytes = std::array<uint8_t, kVectorBytes>;
  std::array<Bytes, 3> pixel{};  // the shuffle for each channel
  Bytes phase{};                 // the channel at each byte of the first of the three lanes

  constexpr RgbShuffles() {
    for (size_t at = 0; at < kVectorBytes; ++at) {
      phase[at] = at % kLaneBytes % 3;
      for (size_t byte = at % kLaneBytes; byte / 3 < kLaneBytes; byte += kLaneBytes) {
        pixel[byte % 3][at] = byte / 3;
      }
    }
  }
};

// For AVX2, GCC's own vectorising takes over twice the instructions. AVX-512 and NEON do better.
void interleave_rgb(const Row& row, size_t width, uint8_t* to) {
  if constexpr (kLanes == 2) {
    if (width < kVectorBytes) return interleave_plainly<3>(row, width, to);
    static constexpr RgbShuffles kShuffles;
    const Row from = row;
    const auto phase = as<U8>(kShuffles.phase);
    for (size_t start = 0; start < width; start += kVectorBytes) {
      const size_t x = std::min(start, width - kVectorBytes);  // the last two may overlap
      const auto shuffled = [&](size_t c) {
        return shuffle(load<U8>(from[c] + x), as<U8>(kShuffles.pixel[c]));
      };
      const std::array channels = {shuffled(0), shuffled(1), shuffled(2)};
#pragma GCC unroll 3
      for (size_t n = 0; n < 3; ++n) {
        const U8 others = phase == 1 ? channels[(n + 1) % 3] : channels[(n + 2) % 3];
        store_lanes(phase == 0 ? channels[n] : others,
                    [&](size_t lane) { return to + 3 * x + (3 * lane + n) * kLaneBytes; });
      }
    }
  } else {
    interleave_plainly<3>(row, width, to);
  }
}

}  // namespace

void interleave(const Row& row, size_t width, int channels, uint8_t* to) {
  static constexpr std::array kInterleave = {interleave_plainly<1>, interleave_plainly<2>,
                                             interleave_rgb, interleave_plainly<4>};
  kInterleave[channels - 1](row, width, to);
}

}  // namespace headrace::HEADRACE_ISA
