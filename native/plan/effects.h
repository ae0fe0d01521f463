// What can be done to a whole image between passes. Each has a kernel: see kernels/effects.h.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include "core/image.h"
#include "plan/program.h"
#include "plan/transform.h"

namespace headrace {

using Levels = std::array<uint8_t, kMaxChannels>;

// None for zeros, one for all channels, or one for each.
struct ChannelValues {
  std::vector<float> given;

  float operator[](size_t channel) const {
    return given.empty() ? 0 : given[channel % given.size()];
  }
};

// torchvision has its own arithmetic for tensors, and leaves Pillow's images to Pillow. The planner
// sets this in each effect whose result depends on it.
enum class Arithmetic : uint8_t { tensor, pillow };

namespace effect {

struct Brightness {
  double factor;
  Arithmetic arithmetic{};
};

struct Contrast {
  double factor;
  Arithmetic arithmetic{};
};

struct Saturation {
  double factor;
  Arithmetic arithmetic{};
};

struct Hue {
  double turns;  // the rotation, as a fraction of a full circle
  Arithmetic arithmetic{};
};

struct Grey {
  int channels = 0;  // 1 or 3 without alpha, or 0 for as many as before
  Arithmetic arithmetic{};
};

struct Solarize {
  double threshold;
};

// Raises the levels below 128.
struct SolarizeAdd {
  int levels;
};

struct Posterize {
  int bits;
};

struct Autocontrast {
  Arithmetic arithmetic{};
};

struct Equalize {};

struct Sharpness {
  double factor;
  Arithmetic arithmetic{};
};

struct Blur {
  Size kernel;
  double sigma;
};

// Pillow's stand-in for a Gaussian blur.
struct BoxBlur {
  double sigma;
};

struct Erase {
  Rect rect;
  ChannelValues values;
  std::optional<uint64_t> noise;  // if set, the seed of noise that replaces `values`
};

struct Warp {
  Transform to_source;
  Size size;
  bool bilinear;
  std::optional<Levels> fill;  // none is black, but with a lighter bilinear edge, as in torchvision
  ChannelValues float_fill{};
};

// Its edge is sharp, and a filter's results are truncated.
struct PillowWarp {
  Transform to_source;
  Size size;
  Sampling filter;
  Levels fill;
  ChannelValues float_fill{};
};

}  // namespace effect

using Effect = std::variant<effect::Brightness, effect::Contrast, effect::Saturation, effect::Hue,
                            effect::Grey, effect::Solarize, effect::SolarizeAdd, effect::Posterize,
                            effect::Autocontrast, effect::Equalize, effect::Sharpness, effect::Blur,
                            effect::BoxBlur, effect::Erase, effect::Warp, effect::PillowWarp>;

}  // namespace headrace
