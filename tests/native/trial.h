// Random programs, and a hash of what they make of an image.
#pragma once

#include <cstdint>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include "backends/workspace.h"
#include "codecs/instances/instances.h"
#include "codecs/jpeg/markers.h"
#include "core/errors.h"
#include "plan/program.h"
#include "plan/random.h"
#include "steps/steps.h"

namespace headrace::testing {

// FNV-1a
inline uint64_t hash(Bytes bytes) {
  uint64_t sum = 0xCBF29CE484222325;
  for (const uint8_t byte : bytes) sum = (sum ^ byte) * 0x100000001B3;
  return sum;
}

inline Step random_step(Random& random, int number) {
  using Numbers = headrace::Arguments::Numbers;
  const auto whole = [&](int least, int most) -> double {
    return least + random.up_to(most - least);
  };
  const auto one_of = [&](std::vector<std::string> names) {
    return names[random.up_to(static_cast<int>(names.size()) - 1)];
  };
  const std::string name =
      one_of({"RandomResizedCrop", one_of({"Resize", "Buckets"}), "CenterCrop", "RandomCrop",
              "RandomHorizontalFlip", "RandomVerticalFlip",
              one_of({"ColorJitter", "RandomGrayscale", "Grayscale", "GaussianBlur",
                      "RandomErasing", "TimmErasing"}),
              one_of({"TrivialAugmentWide", "AutoAugment", "TimmOperation"}),
              one_of({"Letterbox", "RandomZoomOut", "ScaleJitter", "RandomShortestSize",
                      "ResizeToPatches", "RandomIoUCrop"}),
              one_of({"RandomRotation", "RandomAffine", "RandomPerspective"})});
  const bool resizes = name.find("Resize") != std::string::npos || name == "Buckets";
  // Each step takes the fields that it knows.
  headrace::Arguments given;
  given.fields = {{"size", Numbers{whole(1, 70), whole(1, 70)}},
                  {"interpolation",
                   one_of({"nearest", "bilinear", "bicubic", resizes ? "lanczos" : "bilinear"})},
                  {"interpolations", "nearest bilinear bicubic"},
                  {"name", one_of({"SolarizeAdd", "GaussianBlur", "ShearX", "ShearY", "TranslateX",
                                   "TranslateYRel"})},
                  {"policy", one_of({"imagenet", "cifar10", "svhn"})},
                  {"num_output_channels", Numbers{2 * whole(0, 1) + 1}},
                  {"count", Numbers{1, 3}},
                  {"per_pixel", Numbers{whole(0, 1)}},
                  {"padding", Numbers{1, 2, 30, 4}},
                  {"padding_mode", one_of({"constant", "edge", "reflect", "symmetric"})},
                  {"kernel_size", Numbers{2 * whole(0, 20) + 1, 2 * whole(0, 20) + 1}},
                  {"value", "random"},
                  {"center", Numbers{}}};
  for (const char* field :
       {"p", "pad_if_needed", "expand", "distortion_scale", "magnitude_std", "translate_share"})
    given.fields[field] = Numbers{1};
  for (const char* field : {"attempts", "fill", "mask_fill", "num_magnitude_bins", "magnitude",
                            "magnitude_max", "translate_pixels"}) {
    given.fields[field] = Numbers{whole(2, 31)};
  }
  for (const char* field : {"ratio", "brightness", "contrast", "saturation", "sigma"}) {
    given.fields[field] = Numbers{0.5, whole(1, 4)};
  }
  for (const char* field : {"scale", "translate"}) given.fields[field] = Numbers{0.02, 1};
  for (const char* field : {"degrees", "shear"}) given.fields[field] = Numbers{-80, 80};
  given.fields.insert({{"target_size", given.numbers("size")},
                       {"min_size", given.numbers("size")},
                       {"max_size", Numbers{}},
                       {"side_range", Numbers{1, 1.5}},
                       {"scale_range", Numbers{0.01, 2}},
                       {"patch", Numbers{whole(1, 28)}},
                       {"min_pixels", Numbers{whole(1, 999)}},
                       {"max_pixels", Numbers{whole(999, 4999)}},
                       {"min_scale", Numbers{0}},
                       {"max_scale", Numbers{1}},
                       {"min_aspect_ratio", Numbers{0.5}},
                       {"max_aspect_ratio", Numbers{2}},
                       {"sampler_options", Numbers{0, 0.3, 1}},
                       {"trials", Numbers{9}}});
  given.fields.insert({{"sizes", given.numbers("size")}, {"random_crop", Numbers{whole(0, 1)}}});
  given.fields["hue"] = Numbers{-0.5, 0.5};
  given.branches = {{make_step(name, given, number)}};
  given.fields["with_hue"] = Numbers{1};
  return random.up_to(1) == 0 ? given.branches[0][0] : make_step("AsPillow", given, 0);
}

inline DecodeOptions random_options(Random& random) {
  DecodeOptions options;
  options.draft = random.up_to(1) == 0;
  if (random.up_to(3) == 0) options.background.assign(1 + 2 * random.up_to(1), 200);
  if (random.up_to(5) == 0) {
    options.deep_levels.resize(1 << 16);
    std::iota(options.deep_levels.begin(), options.deep_levels.end(), 0);
  }
  return options;
}

// Number 0 decodes the whole image. The others reach every kernel between them.
inline Program program_numbered(uint64_t number) {
  Program program;
  program.views.resize(1);
  if (number == 0) return program;
  Random random{number};
  program.channels = random.up_to(4) == 0 ? 1 : 3;
  program.decoding = random_options(random);
  if (program.channels == 1 && program.decoding.background.empty() && random.up_to(1) == 0) {
    program.decoding.alpha = random.up_to(1) == 0 ? Alpha::keep : Alpha::add;
    program.channels = 0;
  }
  if (random.up_to(7) == 0) program.views.resize(3);
  for (auto& [steps, output] : program.views) {
    for (int left = 1 + random.up_to(2); left > 0; --left) {
      steps.push_back(random_step(random, random.up_to(1 << 20)));
    }
    output = {static_cast<Dtype>(random.up_to(3)), random.up_to(1) == 0, {0.017F}, {-2.1F}, {}, {}};
    if (program.channels == 3) {
      output.scale = {0.017F, 0.018F, 0.019F};
      output.bias = {-2.1F, -2.0F, -1.8F};
    }
    if (output.dtype != Dtype::uint8 && random.up_to(3) == 0) {
      steps.push_back({[](Planner& planner, Random& random_values) {
        const auto [height, width] = planner.size();
        planner.normalize();
        planner.paint(
            effect::Erase{{height / 2, 1, height / 3, width - 1}, {}, random_values.next()});
      }});
    }
  }
  return program;
}

// A file's last bytes as raw pixels, for the route that clips and Pillow's images take. `number`
// picks the shape and the orientation.
inline Decoded as_array(Bytes file, uint64_t number) {
  Random random{number};
  const int channels = 1 + random.up_to(kMaxChannels - 1);
  const int width = 1 + random.up_to(200);
  const size_t row_bytes = static_cast<size_t>(width) * channels;
  const size_t height = std::min<size_t>(file.size() / row_bytes, 200);
  const Pixels pixels{file.last(height * row_bytes).data(),
                      {0, {static_cast<int>(height), width}, channels},
                      0,
                      static_cast<ptrdiff_t>(row_bytes),
                      channels,
                      1};
  return {pixels, 1 + random.up_to(4)};
}

// The same steps for floats, which refuse those that are for 8-bit colour.
inline Program with_floats(Program program) {
  program.decoding.as_floats = true;
  program.decoding.background.clear();
  if (!std::exchange(program.decoding.deep_levels, {}).empty())
    program.decoding.float_range = {-3, 4095};
  for (View& view : program.views) {
    const Dtype dtype = std::max(view.output.dtype, Dtype::float32);
    view.output = {dtype, view.output.channels_first, {}, {}, {0.25F}, {3.0F}};
  }
  program.further_images = program.views.front().output;
  return program;
}

// As as_array(), with wider values and up to 9 channels. As floats, some bytes are NaN.
inline Decoded as_deep_array(Bytes file, uint64_t number, const Program& program) {
  Random random{number};
  Pixels pixels;
  pixels.type = static_cast<ValueType>(random.up_to(3));
  const int channels = 1 + random.up_to(program.channels == 0 ? 8 : 3);
  const int width = 1 + random.up_to(60);
  pixels.channel_stride = pixels.value_bytes();
  pixels.pixel_stride = pixels.channel_stride * channels;
  pixels.row_stride = pixels.pixel_stride * width;
  const size_t height = std::min<size_t>(file.size() / pixels.row_stride, 100);
  pixels.data = file.last(height * pixels.row_stride).data();
  pixels.shape = {0, {static_cast<int>(height), width}, channels};
  return {pixels, 1 + random.up_to(7), true};
}

struct Outcome {
  bool refused = false;
  uint64_t pixels = 0;

  bool operator==(const Outcome&) const = default;
};

// Polygons that reach far outside, and the runs of a compressed code that is likely to be damaged.
inline std::shared_ptr<Instances> instances_for(Size size, Random& random) {
  auto instances = std::make_shared<Instances>(size);
  std::vector<double> numbers(size_t{2} * random.up_to(6));
  const double reach = random.up_to(3) == 0 ? 1 << 26 : 300;
  for (double& number : numbers) number = random.uniform(-reach / 4, reach);
  instances->add_polygons(std::array{std::span<const double>(numbers)});
  try {
    std::string text(random.up_to(30), '0');
    for (char& digit : text) digit = static_cast<char>('0' + random.up_to(64));
    instances->add_compressed(text);
  } catch (const SampleFailure&) {
    instances->add_runs(std::array{size.area() / 3, size.area() - size.area() / 3});
  }
  return instances;
}

// A field of each kind for an image of this size, so that they go through the steps too.
inline std::vector<Field> fields_for(Size size, Bytes mask_row, uint64_t number) {
  Random random{number};
  std::vector<Field> fields(5);
  const int value_bytes = 1 << random.up_to(2);
  fields[0].name = "'mask'";
  fields[0].pixels = Decoded{{mask_row.data(), {0, size, value_bytes}, 0, 0, value_bytes, 1}};
  fields[1].kind = FieldKind::boxes;
  fields[1].format = static_cast<BoxFormat>(1 + random.up_to(1));
  fields[2].kind = FieldKind::keypoints;
  for (int n = 0; n < 12; ++n) fields[1 + n / 8].numbers.push_back(random.up_to(300));
  const std::shared_ptr<const Instances> instances = instances_for(size, random);
  fields[3].name = "'masks'";
  fields[3].is_stack = true;
  fields[3].pixels = instances.get();
  fields[3].owner = instances;
  const int factor = 1 + random.up_to(1);
  fields[4].kind = FieldKind::image;
  fields[4].pixels =
      Decoded{{mask_row.data(), {0, size * Size{factor, factor}, 1}, 0, 0, 1, 1}, 1, true};
  return fields;
}

// RandomIoUCrop needs a field of boxes, if only an empty one.
inline Sample without_objects(const Input& input) {
  Sample sample{input, {}};
  sample.fields.emplace_back().kind = FieldKind::boxes;
  return sample;
}

// The sample has fields unless `fields_number` is 0.
inline Outcome run_trial(Workspace& workspace, const Program& program, const Input& input,
                         uint64_t fields_number = 0) {
  std::vector<uint8_t> out;
  Stopwatch stopwatch;
  try {
    Sample sample = without_objects(input);
    auto plan = workspace.plan(program, sample, {});
    if (!plan) return {true};
    const Size size = plan->image.header->origin.shape.size;
    std::vector<uint8_t> mask_row(size_t{4} * size.width);
    if (fields_number > 0 && program.views.size() == 1) {
      std::iota(mask_row.begin(), mask_row.end(), 0);
      sample.fields = fields_for(size, mask_row, fields_number);
      // A PNG is its own mask.
      const auto* file = std::get_if<Bytes>(&input);
      if (file != nullptr && !jpeg::is_jpeg(*file)) sample.fields[0].pixels = *file;
      if (program.channels != 3 || fields_number % 2 == 0) sample.fields[4].pixels = input;
      plan = workspace.plan(program, sample, {});
      if (!plan) return {true};
    }
    const Stacks stacks(plan->image, 1);
    out.resize(stacks.bytes());
    workspace.render(plan->image, {stacks, out.data()}, stopwatch);
    const auto render = [&](size_t /*field*/, const Scene& scene) {
      return workspace.render(scene, new_memory, stopwatch);
    };
    for (const auto& field : finish_fields(*plan, render).fields) {
      if (field) out.insert(out.end(), field->pixels.begin(), field->pixels.end());
    }
  } catch (const Declined&) {
    return {true};
  } catch (const SampleFailure&) {
    return {true};
  }
  return {false, hash(out)};
}

}  // namespace headrace::testing
