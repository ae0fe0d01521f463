#include "steps/steps.h"

#include <algorithm>
#include <numbers>

namespace headrace {

Sampling sampling_named(const std::string& name) {
  const std::map<std::string, Sampling> names = {
      {"nearest", Sampling::nearest},   {"bilinear", Sampling::bilinear},
      {"bicubic", Sampling::bicubic},   {"lanczos", Sampling::lanczos},
      {"constant", Sampling::constant}, {"edge", Sampling::edge},
      {"reflect", Sampling::reflect},   {"symmetric", Sampling::symmetric}};
  return names.at(name);
}

Step make_step(const std::string& name, const Arguments& arguments, int random_step) {
  Rules rules;
  for (const auto family : {cropping_rules, detection_rules, warping_rules, bucket_rules,
                            clip_rules, colour_rules, policy_rules, library_rules, timm_rules}) {
    rules.merge(family());
  }
  return {rules.at(name)(arguments), random_step};
}

// By Box and Muller's method.
double draw_normal(Random& random) {
  const double radius = std::sqrt(-2 * std::log(1 - random.uniform()));
  return radius * std::cos(random.uniform(0, 2 * std::numbers::pi));
}

size_t draw_weighted(const std::vector<double>& ends, Random& random) {
  const double value = random.uniform(0, ends.back());
  return std::upper_bound(ends.begin(), ends.end() - 1, value) - ends.begin();
}

int round_even(double value) { return static_cast<int>(std::nearbyint(std::min(value, 0x1p30))); }

}  // namespace headrace
