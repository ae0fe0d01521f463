// What Python's compiler hands over: a run of steps without a Map among them, already checked.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "core/decode_options.h"
#include "core/image.h"
#include "plan/random.h"

namespace headrace {

// How output positions take their values from source positions. The last four add a border.
enum class Sampling : uint8_t {
  copy,
  nearest,
  bilinear,
  bicubic,
  lanczos,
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
  // An image of floats has these in their place, and becomes (value - mean) / deviation.
  std::vector<float> mean;
  std::vector<float> deviation;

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

// Which image the masks and boxes of a photo with an EXIF orientation were drawn on.
enum class Annotations : uint8_t { unknown, stored, upright };

struct Program {
  int channels = 3;  // 1 for grey, 3 for RGB, 4 for RGBA, 0 to keep what the image has
  int64_t max_pixels = INT64_MAX;
  DecodeOptions decoding;
  Annotations annotations = Annotations::unknown;
  std::vector<View> views;
  OutputFormat further_images;  // for fields of FieldKind::image
};

}  // namespace headrace
