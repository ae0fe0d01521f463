#include "steps/steps.h"

#include <algorithm>

namespace headrace {

Sampling Arguments::sampling(const char* name) const {
  const std::map<std::string, Sampling> names = {
      {"nearest", Sampling::nearest},    {"bilinear", Sampling::bilinear},
      {"bicubic", Sampling::bicubic},    {"constant", Sampling::constant},
      {"edge", Sampling::edge},          {"reflect", Sampling::reflect},
      {"symmetric", Sampling::symmetric}};
  return names.at(std::get<std::string>(fields.at(name)));
}

Step make_step(const std::string& name, const Arguments& arguments, int random_step) {
  Rules rules;
  for (const auto family :
       {cropping_rules, warping_rules, colour_rules, policy_rules, library_rules}) {
    rules.merge(family());
  }
  return {rules.at(name)(arguments), random_step};
}

int round_even(double value) { return static_cast<int>(std::nearbyint(std::min(value, 0x1p30))); }

}  // namespace headrace
