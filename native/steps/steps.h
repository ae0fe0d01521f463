// The steps, by the names and fields of their Python dataclasses. Their sizes, rounding and random
// distributions are those of torchvision.transforms.v2.
#pragma once

#include <cmath>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "plan/planner.h"
#include "plan/program.h"

namespace headrace {

struct Bounds {
  double low;
  double high;

  double draw(Random& random) const { return random.uniform(low, high); }
  double draw_logarithmic(Random& random) const {
    return std::exp(random.uniform(std::log(low), std::log(high)));
  }
};

// The arguments of torchvision's affine().
struct Motion {
  double degrees = 0;  // clockwise
  Point shift;
  double scale = 1;
  Point shear_degrees;
  std::optional<Point> centre;  // by default, the image's
};

// Rotates and shears, for RandomAffine and the augmentation policies.
struct Warper {
  Sampling filter;
  Fill fill;

  void move(Planner& planner, const Motion& motion) const;
};

Sampling sampling_named(const std::string& name);

// The fields of a step's dataclass, already checked. None is an empty list, a scalar a list of one.
struct Arguments {
  using Numbers = std::vector<double>;

  std::map<std::string, std::variant<Numbers, std::string>> fields;
  std::vector<std::vector<Step>> branches;  // the nested steps, if this step holds others

  const Numbers& numbers(const char* name) const { return std::get<Numbers>(fields.at(name)); }
  bool has(const char* name) const { return !numbers(name).empty(); }
  double number(const char* name, size_t n = 0) const { return numbers(name).at(n); }
  int integer(const char* name, size_t n = 0) const { return static_cast<int>(number(name, n)); }
  Size size(const char* name) const { return {integer(name, 0), integer(name, 1)}; }
  Bounds range(const char* name, size_t n = 0) const {
    return {number(name, 2 * n), number(name, 2 * n + 1)};
  }
  Bounds range_or(const char* name, double value, size_t n = 0) const {
    return numbers(name).size() > 2 * n ? range(name, n) : Bounds{value, value};
  }
  Fill fill() const { return {numbers("fill"), number("mask_fill")}; }
  const std::string& text(const char* name) const { return std::get<std::string>(fields.at(name)); }
  Sampling sampling(const char* name) const { return sampling_named(text(name)); }
  Warper warper() const { return {sampling("interpolation"), fill()}; }
};

using Rules = std::map<std::string, Rule (*)(const Arguments&)>;

// One for each file of this folder.
Rules cropping_rules();
Rules detection_rules();
Rules warping_rules();
Rules bucket_rules();
Rules clip_rules();
Rules colour_rules();
Rules policy_rules();
Rules library_rules();
Rules timm_rules();

Step make_step(const std::string& name, const Arguments& arguments, int random_step);

// A standard normal value.
double draw_normal(Random& random);
// An index, given the running sums of the indices' weights.
size_t draw_weighted(const std::vector<double>& ends, Random& random);

// Python's round(), whose ties go to the even neighbour, for a length or an offset.
int round_even(double value);

}  // namespace headrace
