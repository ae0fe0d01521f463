// The plan for one image, once its random values are chosen.
#pragma once

#include <vector>

#include "core/image.h"
#include "plan/axis.h"
#include "plan/effects.h"
#include "plan/program.h"

namespace headrace {

// Any crops and flips, at most one resize or padding, any crops and flips, then any effects.
struct Pass {
  Sampling sampling = Sampling::copy;
  Axis vertical;
  Axis horizontal;
  Levels fill{};
  ChannelValues float_fill;
  std::vector<Effect> effects;
  Rect wanted;  // the part of the result that is used; only effects need the whole image made

  // The size before the effects.
  Size size() const { return {vertical.kept.length, horizontal.kept.length}; }
};

struct Geometry {
  Rect region;              // all that is needed of the image as stored
  int channels = 0;         // what the image is converted to before the first pass
  bool transposed = false;  // the region is transposed before the first pass
  // Each pass reads the `wanted` part of the one before, and counts positions from its corner.
  std::vector<Pass> passes;
  std::vector<effect::Erase> erasures;  // applied after normalization

  Size size() const { return passes.back().wanted.size(); }
};

}  // namespace headrace
