// What can be done to a whole image between passes. Each has a kernel: see kernels/effects.h.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <variant>

#include "core/image.h"
#include "plan/transform.h"

namespace headrace {

using Levels = std::array<uint8_t, kMaxChannels>;

namespace effect {

struct Brightness {
  double factor;
};

struct Contrast {
  double factor;
};

struct Saturation {
  double factor;
};

struct Hue {
  double turns;  // the rotation, as a fraction of a full circle
};

struct Grey {};

struct Solarize {
  double threshold;
};

struct Posterize {
  int bits;
};

struct Autocontrast {};

struct Equalize {};

struct Sharpness {
  double factor;
};

struct Blur {
  Size kernel;
  double sigma;
};

struct Erase {
  Rect rect;
  std::array<float, kMaxChannels> values;
  std::optional<uint64_t> noise;  // if set, the seed of noise that replaces `values`
};

struct Warp {
  Transform to_source;
  Size size;
  bool bilinear;
  std::optional<Levels> fill;  // none is black, but with a lighter bilinear edge, as in torchvision
};

}  // namespace effect

using Effect =
    std::variant<effect::Brightness, effect::Contrast, effect::Saturation, effect::Hue,
                 effect::Grey, effect::Solarize, effect::Posterize, effect::Autocontrast,
                 effect::Equalize, effect::Sharpness, effect::Blur, effect::Erase, effect::Warp>;

}  // namespace headrace
