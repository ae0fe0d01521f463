// What Python's planner hands over: the steps of one fused pass, already checked.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "core/image.h"
#include "plan/random.h"

namespace headrace {

// How output positions take their values from source positions. The last four add a border.
enum class Sampling : uint8_t {
  copy,
  nearest,
  bilinear,
  bicubic,
  constant,
  edge,
  reflect,
  symmetric
};

class Planner;

// A step draws its random numbers, and tells the planner what to do to one sample.
using Rule = std::function<void(Planner&, Random&)>;

struct Step {
  Rule rule;
  int random_step = 0;
};

enum class Dtype : uint8_t { uint8, float32, float16, bfloat16 };

struct OutputFormat {
  Dtype dtype = Dtype::uint8;
  bool channels_first = false;
  // A float is level * scale + bias. Each has one value, or one for each channel. With uint8,
  // they are for the GPU to apply.
  std::vector<float> scale;
  std::vector<float> bias;

  size_t value_bytes() const {
    if (dtype == Dtype::uint8) return 1;
    return dtype == Dtype::float32 ? 4 : 2;
  }
};

// One of the images that are made of each sample.
struct View {
  std::vector<Step> steps;
  OutputFormat output;
};

struct Program {
  int channels = 3;  // 3 for RGB, 1 for grey, 0 to keep what the image has
  bool exif = true;
  int64_t max_pixels = INT64_MAX;
  // The input is a mask, whose "channels" are the bytes of its values, the lowest first.
  bool for_masks = false;
  std::vector<View> views;
  // Only Python knows what becomes of an array's second or fourth channel, which may be alpha.
  bool declines_alpha = false;
};

}  // namespace headrace
