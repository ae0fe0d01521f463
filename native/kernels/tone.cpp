// Effects that give each pixel a new colour from its own.
#include <cmath>

#include "kernels/effects.h"
#include "kernels/floats.h"

namespace headrace::HEADRACE_ISA {
namespace {

using Rgb = std::array<U8, 3>;

template <class Function>
void change_plane(const Planes& image, int channel, Function function) {
  uint8_t* levels = image.line(channel);
  for (const uint8_t* end = levels + image.area(); levels < end; levels += kVectorBytes) {
    store(levels, function(load<U8>(levels)));
  }
}

template <class Function>
void change_levels(const Planes& image, Function function) {
  for (int c = 0; c < image.colours(); ++c) change_plane(image, c, function);
}

// Leaves a grey image as it is.
template <class Function>
void change_colours(const Planes& image, Function function) {
  if (image.colours() == 1) return;
  uint8_t* red = image.line(0);
  uint8_t* green = image.line(1);
  uint8_t* blue = image.line(2);
  for (size_t x = 0, end = image.area(); x < end; x += kVectorBytes) {
    const Rgb changed = function(load<U8>(red + x), load<U8>(green + x), load<U8>(blue + x));
    store(red + x, changed[0]);
    store(green + x, changed[1]);
    store(blue + x, changed[2]);
  }
}

[[gnu::always_inline]] inline U8 grey_of(U8 red, U8 green, U8 blue, Arithmetic arithmetic) {
  if (arithmetic == Arithmetic::pillow) {
    // These are Pillow's 16-bit weights, and each sum fits a float exactly.
    const auto weigh = [](F32 r, F32 g, F32 b) {
      return r * (19595 * 0x1p-16F) + g * (38470 * 0x1p-16F) + b * (7471 * 0x1p-16F) + 0.5F;
    };
    return in_floats(weigh, red, green, blue);
  }
  return in_floats([](F32 r, F32 g, F32 b) { return r * 0.2989F + g * 0.587F + b * 0.114F; }, red,
                   green, blue);
}

double mean_grey(const Planes& image, Arithmetic arithmetic) {
  constexpr size_t kChunk = size_t{128} * kVectorBytes;  // bytes whose sums fit 16 bits
  const size_t area = image.area();
  for (int c = 0; c < image.colours(); ++c) store(image.line(c) + area, U8{});
  uint64_t total = 0;
  for (size_t first = 0; first < area; first += kChunk) {
    U16 sums{};
    for (size_t x = first; x < std::min(first + kChunk, area); x += kVectorBytes) {
      const auto at = [&](int c) { return load<U8>(image.line(c) + x); };
      const auto greys =
          as<U16>(image.colours() == 1 ? at(0) : grey_of(at(0), at(1), at(2), arithmetic));
      sums += (greys & 255) + (greys >> 8);
    }
    for (int n = 0; n < kShorts; ++n) total += sums[n];
  }
  return static_cast<double>(total) / static_cast<double>(area);
}

// Rotating the hue keeps a pixel's highest and lowest levels. In units of their difference, a hue
// is just a difference of levels, so no division is needed. Levels have 4 fractional bits here.
[[gnu::always_inline]] inline std::array<I16, 3> rotate_hue(I16 red, I16 green, I16 blue,
                                                            uint16_t sixths) {
  const I16 highest = larger(larger(red, green), blue);
  const I16 range = highest - smaller(smaller(red, green), blue);
  const I16 hue = red == highest     ? green - blue + ((green < blue) & range * 6)
                  : green == highest ? blue - red + range * 2
                                     : red - green + range * 4;
  const U16 sixth = as<U16>(range) << 4;
  const auto wrapped = [&](U16 angle) { return smaller(angle, angle - sixth * 6); };
  const U16 rotated = wrapped((as<U16>(hue) << 4) + multiply_high(sixth << 4, U16{} + sixths));
  const auto level = [&](uint16_t phase) {
    const auto angle = as<I16>(wrapped(rotated + sixth * phase));
    const I16 drop = larger(smaller(angle, as<I16>(sixth) * 4 - angle), I16{});
    const I16 fine = (highest << 4) - smaller(drop, as<I16>(sixth));
    return (fine + (fine >> 8)) >> 4;  // torchvision scales by 256 / 255, and truncates
  };
  return {level(5), level(3), level(1)};
}

// Rounds 255 times a value down, without rounding the product first.
I32 floor_of_255_times(F32 value) {
  const I32 nearest = rounded(value * 255);
  return nearest + (value * 256 - to_floats(nearest) < value);  // true is -1
}

// Pillow goes through 8-bit hue and saturation, which it truncates. Many colours lie just on a
// boundary, so the floats here are rounded where Pillow's are.
[[gnu::always_inline]] inline std::array<I32, 3> rotate_byte_hue(F32 red, F32 green, F32 blue,
                                                                 int shift) {
  const F32 zero{};
  const F32 highest = larger(larger(red, green), blue);
  const F32 lowest = smaller(smaller(red, green), blue);
  const F32 range = highest - lowest;
  const F32 middle = red + green + blue - highest - lowest;
  const F32 drop = (highest - middle) / larger(range, zero + 1);
  const F32 sixths = red == highest     ? (blue == lowest ? 1 - drop : drop - 1)
                     : green == highest ? (blue == lowest ? 1 + drop : 3 - drop)
                                        : (red == lowest ? 3 + drop : 5 - drop);
  const F32 turns = sixths / 6;
  const I32 hue = (floor_of_255_times(turns < zero ? turns + 1 : turns) + shift) & 255;
  const F32 saturation = to_floats(floor_of_255_times(range / larger(highest, zero + 1)));
  const F32 fall = highest * saturation * (1.0F / (255 * 255));
  const auto level = [&](float phase) {
    const F32 unwrapped = to_floats(hue) * 6 + phase * 255;  // a sixth of a turn is 255
    const F32 angle = unwrapped < 6.0F * 255 ? unwrapped : unwrapped - 6.0F * 255;
    return rounded(highest -
                   fall * smaller(larger(smaller(angle, 4.0F * 255 - angle), zero), zero + 255));
  };
  return {level(5), level(3), level(1)};
}

void rotate_byte_hues(const Planes& image, int shift) {
  change_colours(image, [shift](U8 red, U8 green, U8 blue) {
    const auto r = unpack_floats(red);
    const auto g = unpack_floats(green);
    const auto b = unpack_floats(blue);
    std::array<std::array<I32, 3>, 4> parts;
    for (size_t n = 0; n < parts.size(); ++n) parts[n] = rotate_byte_hue(r[n], g[n], b[n], shift);
    const auto levels = [&](int c) {
      return pack(pack(parts[0][c], parts[1][c]), pack(parts[2][c], parts[3][c]));
    };
    return Rgb{levels(0), levels(1), levels(2)};
  });
}

using Counts = std::array<uint64_t, 256>;

Counts count_levels(const uint8_t* levels, size_t area) {
  // Neighbours often have the same level, and with one table their increments would be serial.
  std::array<Counts, 4> tables{};
  size_t x = 0;
  for (; x + tables.size() <= area; x += tables.size()) {
    for (size_t n = 0; n < tables.size(); ++n) ++tables[n][levels[x + n]];
  }
  for (; x < area; ++x) ++tables[0][levels[x]];
  for (size_t n = 0; n < 256; ++n) tables[0][n] += tables[1][n] + tables[2][n] + tables[3][n];
  return tables[0];
}

}  // namespace

void apply(const effect::Brightness& brightness, Canvas& canvas) {
  if (brightness.factor == 1) return;
  const float rounding = brightness.arithmetic == Arithmetic::pillow ? 0.5F : 0;
  change_levels(canvas.image,
                [rounding, factor = static_cast<float>(brightness.factor)](U8 levels) {
                  return in_floats([&](F32 level) { return level * factor + rounding; }, levels);
                });
}

void apply(const effect::Contrast& contrast, Canvas& canvas) {
  if (contrast.factor == 1) return;
  const auto factor = static_cast<float>(contrast.factor);
  const double mean = mean_grey(canvas.image, contrast.arithmetic);
  if (contrast.arithmetic == Arithmetic::pillow) {
    const F32 grey = F32{} + static_cast<float>(std::floor(mean + 0.5));
    return change_levels(canvas.image, [=](U8 levels) {
      return in_floats([&](F32 level) { return pillow_blend(grey, level, factor); }, levels);
    });
  }
  const auto rest = static_cast<float>(mean * (1 - contrast.factor));
  change_levels(canvas.image, [=](U8 levels) {
    return in_floats([&](F32 level) { return level * factor + rest; }, levels);
  });
}

void apply(const effect::Saturation& saturation, Canvas& canvas) {
  if (saturation.factor == 1) return;
  const auto blend_with_grey = [&](auto blend) {
    change_colours(canvas.image, [=](U8 red, U8 green, U8 blue) {
      const U8 grey = grey_of(red, green, blue, saturation.arithmetic);
      return Rgb{in_floats(blend, red, grey), in_floats(blend, green, grey),
                 in_floats(blend, blue, grey)};
    });
  };
  const auto factor = static_cast<float>(saturation.factor);
  if (saturation.arithmetic == Arithmetic::pillow) {
    return blend_with_grey([=](F32 level, F32 grey) { return pillow_blend(grey, level, factor); });
  }
  const auto rest = static_cast<float>(1 - saturation.factor);
  blend_with_grey([=](F32 level, F32 grey) { return level * factor + grey * rest; });
}

void apply(const effect::Hue& hue, Canvas& canvas) {
  if (hue.turns == 0) return;
  if (hue.arithmetic == Arithmetic::pillow) {
    return rotate_byte_hues(canvas.image, static_cast<int>(hue.turns * 255));
  }
  const auto sixths = static_cast<uint16_t>((hue.turns - std::floor(hue.turns)) * 6 * 4096);
  change_colours(canvas.image, [=](U8 red, U8 green, U8 blue) {
    const auto r = zip<1>(as<I16>(red), I16{});
    const auto g = zip<1>(as<I16>(green), I16{});
    const auto b = zip<1>(as<I16>(blue), I16{});
    const auto low = rotate_hue(r.low, g.low, b.low, sixths);
    const auto high = rotate_hue(r.high, g.high, b.high, sixths);
    return Rgb{pack(low[0], high[0]), pack(low[1], high[1]), pack(low[2], high[2])};
  });
}

void apply(const effect::Grey& grey, Canvas& canvas) {
  const Planes& image = canvas.image;
  change_colours(image, [arithmetic = grey.arithmetic](U8 red, U8 green, U8 blue) {
    const U8 levels = grey_of(red, green, blue, arithmetic);
    return Rgb{levels, levels, levels};
  });
  if (grey.channels == 0 || grey.channels == image.channels()) return;
  const Planes& next = canvas.start_next(image.size(), grey.channels);
  for (int c = 0; c < grey.channels; ++c) std::copy_n(image.line(0), image.area(), next.line(c));
  canvas.move_on();
}

void apply(const effect::Solarize& solarize, Canvas& canvas) {
  const auto first = static_cast<uint8_t>(std::ceil(solarize.threshold));
  change_levels(canvas.image, [first](U8 levels) { return levels ^ as<U8>(levels >= first); });
}

void apply(const effect::SolarizeAdd& add, Canvas& canvas) {
  change_levels(canvas.image, [added = static_cast<uint8_t>(add.levels)](U8 levels) {
    return levels + (as<U8>(levels < 128) & added);
  });
}

void apply(const effect::Posterize& posterize, Canvas& canvas) {
  change_levels(canvas.image, [kept = static_cast<uint8_t>(0xFF00 >> posterize.bits)](U8 levels) {
    return levels & kept;
  });
}

void apply(const effect::Autocontrast& autocontrast, Canvas& canvas) {
  const Planes& image = canvas.image;
  for (int c = 0; c < image.colours(); ++c) {
    uint8_t lowest = 255;
    uint8_t highest = 0;
    for (const uint8_t level : Bytes(image.line(c), image.area())) {
      lowest = std::min(lowest, level);
      highest = std::max(highest, level);
    }
    if (lowest == highest) continue;
    // Pillow's quotient is exact. torchvision's divisor has been rounded.
    const float gain = autocontrast.arithmetic == Arithmetic::pillow ? 255 : 1;
    const float range = static_cast<float>(highest - lowest) * (gain / 255);
    change_plane(image, c, [=](U8 levels) {
      return in_floats([&](F32 level) { return level * gain / range; }, levels - lowest);
    });
  }
}

void apply(const effect::Equalize&, Canvas& canvas) {
  const Planes& image = canvas.image;
  const size_t area = image.area();
  for (int c = 0; c < image.colours(); ++c) {
    uint8_t* levels = image.line(c);
    const Counts counts = count_levels(levels, area);
    uint64_t brightest = 0;  // how many pixels have the highest level
    for (const uint64_t count : counts) brightest = count > 0 ? count : brightest;
    const uint64_t per_level = (area - brightest) / 255;
    if (per_level == 0) continue;
    std::array<uint8_t, 256> table{};
    for (uint64_t level = 0, darker = per_level / 2; level < 256; darker += counts[level++]) {
      table[level] = static_cast<uint8_t>(std::min<uint64_t>(darker / per_level, 255));
    }
#pragma GCC unroll 8
    for (size_t x = 0; x < area; ++x) levels[x] = table[levels[x]];
  }
}

}  // namespace headrace::HEADRACE_ISA
