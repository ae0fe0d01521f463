// What becomes of one image once its random numbers are drawn.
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
  std::vector<Effect> effects;
  Rect wanted;  // of the result. Only effects, which see a whole image, make more than this

  Size size() const {
    return {vertical.kept.length, horizontal.kept.length};
  }  // before the effects
};

struct Geometry {
  Rect region;              // all that is needed of the image as stored
  bool transposed = false;  // the region is transposed before the first pass
  // Each pass reads what is wanted of the one before. Source positions count from that corner.
  std::vector<Pass> passes;
  std::vector<effect::Erase> erasures;  // of normalized values

  Size size() const { return passes.back().wanted.size(); }
};

}  // namespace headrace
