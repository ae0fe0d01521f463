// Noise is seeded for each line, so that it is the same in any layout and in all frames of a clip.
#include <cmath>
#include <numbers>

#include "kernels/effects.h"
#include "plan/random.h"

namespace headrace::HEADRACE_ISA {
namespace {

constexpr int kQuantileBits = 12;

// Equally likely values of the standard normal distribution. They are found by bisection, only to
// 2^-16, so that the last bits of erfc() don't matter.
const std::array<float, 1 << kQuantileBits>& normal_quantiles() {
  static const auto quantiles = [] {
    std::array<float, 1 << kQuantileBits> values{};
    for (double share = 0.5 / values.size(); float& value : values) {
      for (int halvings = -1; halvings <= 16; ++halvings) {
        const bool too_low = std::erfc(-value / std::numbers::sqrt2) / 2 < share;
        value += std::ldexp(too_low ? 1.0F : -1.0F, -halvings);
      }
      share += 1.0 / values.size();
    }
    return values;
  }();
  return quantiles;
}

// Calls `put(x, bits)` with `kBits` random bits for each column of a line.
template <int kBits, class Put>
void draw_line(uint64_t seed, int channel, int y, int width, Put put) {
  Random random{seed, static_cast<uint64_t>(channel), static_cast<uint64_t>(y)};
  for (int x = 0; x < width;) {
    uint64_t bits = random.next();
    for (const int end = std::min(x + 64 / kBits, width); x < end; ++x, bits >>= kBits) {
      put(x, bits % (1 << kBits));
    }
  }
}

}  // namespace

void apply(const effect::Erase& erase, Canvas& canvas) {
  const Rect rect = erase.rect;
  for (int c = 0; c < canvas.image.channels(); ++c) {
    for (int y = rect.top; y < rect.bottom(); ++y) {
      uint8_t* levels = canvas.image.line(c, y) + rect.left;
      if (erase.noise) {
        draw_line<8>(*erase.noise, c, y, rect.width,
                     [&](int x, uint8_t bits) { levels[x] = bits; });
      } else {
        std::fill_n(levels, rect.width, static_cast<uint8_t>(erase.values[c]));
      }
    }
  }
}

void erased_values(const effect::Erase& erase, int channel, int y, float* values) {
  if (erase.noise) {
    const auto& quantiles = normal_quantiles();
    draw_line<kQuantileBits>(*erase.noise, channel, y, erase.rect.width,
                             [&](int x, size_t bits) { values[x] = quantiles[bits]; });
  } else {
    std::fill_n(values, erase.rect.width, erase.values[channel]);
  }
}

}  // namespace headrace::HEADRACE_ISA
