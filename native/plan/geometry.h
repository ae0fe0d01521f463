// Turns a program's steps into passes over one image, drawing its random numbers.
#pragma once

#include <span>
#include <vector>

#include "core/image.h"
#include "plan/axis.h"
#include "plan/program.h"
#include "plan/random.h"

namespace headrace {

// Any crops and flips, at most one resize or padding, then any crops and flips.
struct Pass {
  Sampling sampling = Sampling::copy;
  Axis down;
  Axis across;
  std::span<const uint8_t> fill;

  Size size() const { return {down.kept.length, across.kept.length}; }
};

struct Geometry {
  Rect region;              // all that is needed of the image as stored
  bool transposed = false;  // the region is transposed before the first pass
  // Each pass reads the one before, and makes no more than the next needs. Source positions count
  // from the corner of what it reads.
  std::vector<Pass> passes;

  Size size() const { return passes.back().size(); }
};

// `orientation` is EXIF's, from 1 to 8. Throws SampleFailure if a step doesn't fit the image.
Geometry plan_geometry(const Program& program, Size stored, int orientation, const SampleKey& key);

// Throws SampleFailure if `size` is over the limit. `subject` starts the message.
void check_pixel_limit(const char* subject, Size size, int64_t max_pixels);

}  // namespace headrace
