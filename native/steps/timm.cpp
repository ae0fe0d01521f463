// The operations of timm's policies, which work on Pillow's images.
#include <algorithm>
#include <numeric>
#include <sstream>

#include "steps/steps.h"

namespace headrace {
namespace {

// What an operation needs, once its random values are drawn.
struct Call {
  Planner& planner;
  double strength;  // 1 at a magnitude of 10, and it may be more
  double amount;    // the strength, with a random sign
  double uniform;   // from 0 to 1
  Sampling filter;
  const Fill& fill;
  double translate_pixels;
  double translate_share;

  int part_of(int most) const { return static_cast<int>(strength * most); }
  // From weak to strong, through no change at a strength of one half.
  double factor() const { return strength * 1.8 + 0.1; }
  // Further from no change as the strength grows.
  double increasing_factor() const { return std::max(1 + amount * 0.9, 0.1); }

  void warp(const Transform& to_source) const {
    planner.warp(to_source, planner.size(), filter, fill);
  }
  void shift(double x, double y) const { warp(Transform::shift(amount * x, amount * y)); }
  void posterize(int bits) const {
    if (bits < 8) planner.paint(effect::Posterize{std::max(bits, 0)});
  }
  void solarize(int threshold) const {
    if (threshold < 256) planner.paint(effect::Solarize{std::max<double>(threshold, 0)});
  }
};

using Operation = void (*)(const Call&);

template <class Enhance>
void enhance(const Call& call) {
  call.planner.paint(Enhance{call.factor()});
}

template <class Enhance>
void enhance_increasing(const Call& call) {
  call.planner.paint(Enhance{call.increasing_factor()});
}

void rotate(const Call& call) {
  Warper{call.filter, call.fill}.move(call.planner, {call.amount * -30, {}, 1, {}, {}});
}

void desaturate(const Call& call) {
  call.planner.paint(effect::Saturation{1 - std::min(0.5 + 0.5 * call.strength, 1.0)});
}

void blur(const Call& call) {
  call.planner.paint(effect::BoxBlur{std::min(0.1 + 1.9 * call.strength, 2.0)});
}

void blur_at_random(const Call& call) {
  const double most = 2 * std::min(call.strength, 1.0);
  call.planner.paint(effect::BoxBlur{0.1 + (most - 0.1) * call.uniform});
}

Operation operation_named(const std::string& name) {
  using C = const Call&;
  const std::map<std::string, Operation> operations = {
      {"AutoContrast", [](C c) { c.planner.paint(effect::Autocontrast{}); }},
      {"Equalize", [](C c) { c.planner.paint(effect::Equalize{}); }},
      {"Invert", [](C c) { c.solarize(0); }},
      {"Posterize", [](C c) { c.posterize(c.part_of(4)); }},
      {"PosterizeIncreasing", [](C c) { c.posterize(4 - c.part_of(4)); }},
      {"PosterizeOriginal", [](C c) { c.posterize(4 + c.part_of(4)); }},
      {"Solarize", [](C c) { c.solarize(c.part_of(256)); }},
      {"SolarizeIncreasing", [](C c) { c.solarize(256 - c.part_of(256)); }},
      {"SolarizeAdd",
       [](C c) { c.planner.paint(effect::SolarizeAdd{std::min(c.part_of(110), 128)}); }},
      {"Color", enhance<effect::Saturation>},
      {"ColorIncreasing", enhance_increasing<effect::Saturation>},
      {"Contrast", enhance<effect::Contrast>},
      {"ContrastIncreasing", enhance_increasing<effect::Contrast>},
      {"Brightness", enhance<effect::Brightness>},
      {"BrightnessIncreasing", enhance_increasing<effect::Brightness>},
      {"Sharpness", enhance<effect::Sharpness>},
      {"SharpnessIncreasing", enhance_increasing<effect::Sharpness>},
      {"Desaturate", desaturate},
      {"GaussianBlur", blur},
      {"GaussianBlurRand", blur_at_random},
      {"Rotate", rotate},
      {"ShearX", [](C c) { c.warp({{1, 0}, {c.amount * 0.3, 1}, {}}); }},
      {"ShearY", [](C c) { c.warp({{1, c.amount * 0.3}, {0, 1}, {}}); }},
      {"TranslateX", [](C c) { c.shift(c.translate_pixels, 0); }},
      {"TranslateY", [](C c) { c.shift(0, c.translate_pixels); }},
      {"TranslateXRel", [](C c) { c.shift(c.translate_share * c.planner.size().width, 0); }},
      {"TranslateYRel", [](C c) { c.shift(0, c.translate_share * c.planner.size().height); }}};
  return operations.at(name);
}

Rule timm_operation(const Arguments& given) {
  std::vector<Sampling> filters;
  std::istringstream names(given.text("interpolations"));
  for (std::string name; names >> name;) filters.push_back(sampling_named(name));
  return [operation = operation_named(given.text("name")), filters, fill = given.fill(),
          p = given.number("p"), mean = given.number("magnitude"),
          deviation = given.number("magnitude_std"), most = given.number("magnitude_max"),
          pixels = given.number("translate_pixels"),
          share = given.number("translate_share")](Planner& planner, Random& random) {
    if (random.uniform() >= p) return;
    const double magnitude =
        std::isinf(deviation) ? random.uniform(0, mean) : mean + deviation * draw_normal(random);
    const double strength = std::clamp(magnitude, 0.0, most) / 10;
    const double amount = random.up_to(1) == 0 ? strength : -strength;
    const Sampling filter = filters[random.up_to(static_cast<int>(filters.size()) - 1)];
    const Call call{planner, strength, amount, random.uniform(), filter, fill, pixels, share};
    planner.as_pillow([&] { operation(call); });
  };
}

// The operations take this step's random values, so one that comes twice gets new ones.
Rule timm_rand_augment(const Arguments& given) {
  return [operations = given.branches.at(0), layers = given.integer("num_layers"),
          weights = given.numbers("weights")](Planner& planner, Random& random) {
    std::vector<double> left = weights;
    std::vector<double> ends(left.size());
    for (int layer = 0; layer < layers; ++layer) {
      size_t chosen = 0;
      if (left.empty()) {
        chosen = random.up_to(static_cast<int>(operations.size()) - 1);
      } else {
        std::partial_sum(left.begin(), left.end(), ends.begin());
        chosen = draw_weighted(ends, random);
        left[chosen] = 0;
      }
      operations[chosen].rule(planner, random);
    }
  };
}

}  // namespace

Rules timm_rules() {
  return {{"TimmOperation", timm_operation}, {"TimmRandAugment", timm_rand_augment}};
}

}  // namespace headrace
