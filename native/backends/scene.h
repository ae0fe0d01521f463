// One sample, planned: what the CPU renders, or packs for the GPU.
#pragma once

#include <variant>
#include <vector>

#include "codecs/jpeg/header.h"
#include "core/image.h"
#include "plan/geometry.h"
#include "plan/planner.h"
#include "plan/program.h"
#include "plan/random.h"

namespace headrace {

// What one view makes of it.
struct Picture {
  Geometry geometry;
  Shape shape;
  const OutputFormat* format;
};

struct Scene {
  std::variant<jpeg::Header, Pixels> image;
  Origin origin;
  int channels = 0;  // that are read of the image
  std::vector<Picture> pictures;
  int64_t most_pixels = 0;
};

// The scene refers to the program and the input. Throws Declined or SampleFailure.
Scene plan_scene(const Program& program, const Input& input, const SampleKey& key);

}  // namespace headrace
