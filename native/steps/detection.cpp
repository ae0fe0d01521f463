// The geometry of detection and vision-language models.
#include <algorithm>
#include <cmath>
#include <optional>

#include "core/errors.h"
#include "steps/steps.h"

namespace headrace {
namespace {

// torchvision draws float32 values and truncates their products, so the precision shows in sizes.
float draw_float(Random& random, Bounds bounds = {0, 1}) {
  const float share = static_cast<float>(random.next() >> 40) * 0x1p-24F;
  return static_cast<float>(bounds.low) + share * static_cast<float>(bounds.high - bounds.low);
}

int truncated(int length, float factor) {
  return checked_side(static_cast<float>(length) * factor);
}

int at_least_one(double side) { return std::max(checked_side(side), 1); }

template <class Values>
double draw_one(const Values& values, Random& random) {
  return values[random.up_to(static_cast<int>(values.size()) - 1)];
}

// Pads to `size`, with the image's corner at (top, left).
void place(Planner& planner, Size size, int top, int left, const Fill& fill) {
  const int right = size.width - planner.size().width - left;
  const int bottom = size.height - planner.size().height - top;
  planner.pad({left, top, right, bottom}, Sampling::constant, fill);
}

Rule letterbox(const Arguments& given) {
  return [size = given.size("size"), fill = given.fill()](Planner& planner, Random&) {
    const double height = planner.size().height;
    const double width = planner.size().width;
    const double scale = std::min(size.height / height, size.width / width);
    const Size inner{at_least_one(std::nearbyint(height * scale)),
                     at_least_one(std::nearbyint(width * scale))};
    planner.resize(inner, Sampling::bilinear);
    place(planner, size, (size.height - inner.height) / 2, (size.width - inner.width) / 2, fill);
  };
}

Rule random_zoom_out(const Arguments& given) {
  return [fill = given.fill(), sides = given.range("side_range"), p = given.number("p")](
             Planner& planner, Random& random) {
    if (random.uniform() >= p) return;
    const auto [height, width] = planner.size();
    const float factor = draw_float(random, sides);
    const Size canvas{truncated(height, factor), truncated(width, factor)};
    const int left = truncated(canvas.width - width, draw_float(random));
    place(planner, canvas, truncated(canvas.height - height, draw_float(random)), left, fill);
  };
}

Rule scale_jitter(const Arguments& given) {
  // torchvision pairs the first number with the width.
  return [target = Size{given.integer("target_size", 1), given.integer("target_size", 0)},
          scales = given.range("scale_range"),
          filter = given.sampling("interpolation")](Planner& planner, Random& random) {
    const auto [height, width] = planner.size();
    const double fit = std::min(static_cast<double>(target.height) / height,
                                static_cast<double>(target.width) / width);
    const float scale = static_cast<float>(fit) * draw_float(random, scales);
    planner.resize({std::max(truncated(height, scale), 1), std::max(truncated(width, scale), 1)},
                   filter);
  };
}

Rule random_shortest_size(const Arguments& given) {
  return [choices = given.numbers("min_size"),
          longest = given.has("max_size") ? given.number("max_size") : HUGE_VAL,
          filter = given.sampling("interpolation")](Planner& planner, Random& random) {
    const auto [height, width] = planner.size();
    const double scale = std::min(draw_one(choices, random) / std::min(height, width),
                                  longest / std::max(height, width));
    planner.resize({at_least_one(height * scale), at_least_one(width * scale)}, filter);
  };
}

// The operations go in the order of Qwen-VL's, since that decides how they round.
Rule resize_to_patches(const Arguments& given) {
  return [patch = given.number("patch"), least = given.number("min_pixels"),
          most = given.number("max_pixels"),
          filter = given.sampling("interpolation")](Planner& planner, Random&) {
    const double height = planner.size().height;
    const double width = planner.size().width;
    const double area = height * width;
    const auto nearest = [&](double side) { return std::nearbyint(side / patch) * patch; };
    const double rounded_area = nearest(height) * nearest(width);
    const auto fitted = [&](double side) {
      if (rounded_area > most) {
        return std::max(std::floor(side / std::sqrt(area / most) / patch), 1.0) * patch;
      }
      if (rounded_area < least) return std::ceil(side * std::sqrt(least / area) / patch) * patch;
      return nearest(side);
    };
    planner.resize({checked_side(fitted(height)), checked_side(fitted(width))}, filter);
  };
}

bool has_centre_in(const Box& box, Rect window) {
  const double x = (box.low.x + box.high.x) / 2;
  const double y = (box.low.y + box.high.y) / 2;
  return window.left < x && x < window.right() && window.top < y && y < window.bottom();
}

// For a box that meets the window.
double intersection_over_union(const Box& box, Rect window) {
  const auto shared = [](double low, double high, double start, double end) {
    return std::min(high, end) - std::max(low, start);
  };
  const double both = shared(box.low.x, box.high.x, window.left, window.right()) *
                      shared(box.low.y, box.high.y, window.top, window.bottom());
  const double area = (box.high.x - box.low.x) * (box.high.y - box.low.y);
  return both / (area + static_cast<double>(window.size().area()) - both);
}

struct IouCrop {
  // torchvision draws until a window fits, which may be never. This gives up instead.
  static constexpr int kMostTrials = 100'000;
  static constexpr int kLeastRounds = 100;

  Bounds scales;
  Bounds ratios;
  std::vector<double> least_overlaps;
  int trials;

  // There is none if the image stays whole.
  std::optional<Rect> draw_window(Size size, std::span<const Box> boxes, Random& random) const {
    for (int round = std::max(kMostTrials / trials, kLeastRounds); round > 0; --round) {
      const double least = draw_one(least_overlaps, random);
      if (least >= 1) break;
      for (int trial = 0; trial < trials; ++trial) {
        const int width = truncated(size.width, draw_float(random, scales));
        const int height = truncated(size.height, draw_float(random, scales));
        if (width == 0 || height == 0 || width > size.width || height > size.height) continue;
        const double ratio = static_cast<double>(width) / height;
        if (ratio < ratios.low || ratio > ratios.high) continue;
        const int left = truncated(size.width - width, draw_float(random));
        const Rect window{truncated(size.height - height, draw_float(random)), left, height, width};
        const auto fits = [&](const Box& box) {
          return has_centre_in(box, window) && intersection_over_union(box, window) >= least;
        };
        if (std::ranges::any_of(boxes, fits)) return window;
      }
    }
    return std::nullopt;
  }

  void operator()(Planner& planner, Random& random) const {
    const std::span<Coordinates> fields = planner.all_coordinates();
    if (fields.empty()) {
      throw SampleFailure(
          "RandomIoUCrop needs boxes, and the sample has no field of them: name one with "
          "Decode(boxes=...)");
    }
    const auto first =
        std::ranges::find_if(fields, [](const Coordinates& field) { return !field.boxes.empty(); });
    if (first == fields.end()) return;
    const std::optional<Rect> window = draw_window(planner.size(), first->boxes, random);
    if (!window) return;
    // Such a box becomes the point (0, 0) of the crop, and no later step gives a point an area.
    for (Coordinates& field : fields) {
      for (Box& box : field.boxes) {
        if (!has_centre_in(box, *window)) box.low = box.high = {};
      }
    }
    planner.crop(*window);
  }
};

Rule random_iou_crop(const Arguments& given) {
  return IouCrop{{given.number("min_scale"), given.number("max_scale")},
                 {given.number("min_aspect_ratio"), given.number("max_aspect_ratio")},
                 given.numbers("sampler_options"),
                 given.integer("trials")};
}

}  // namespace

Rules detection_rules() {
  return {{"Letterbox", letterbox},
          {"RandomZoomOut", random_zoom_out},
          {"ScaleJitter", scale_jitter},
          {"RandomShortestSize", random_shortest_size},
          {"ResizeToPatches", resize_to_patches},
          {"RandomIoUCrop", random_iou_crop}};
}

}  // namespace headrace
