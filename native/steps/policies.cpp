// Steps that choose among other operations.
#include <numbers>
#include <numeric>

#include "steps/operations.h"
#include "steps/steps.h"

namespace headrace {
namespace {

Rule random_apply(const Arguments& given) {
  return [steps = given.branches.at(0), p = given.number("p")](Planner& planner, Random& random) {
    if (random.uniform() < p) planner.run(steps);
  };
}

Rule random_choice(const Arguments& given) {
  std::vector<double> ends = given.numbers("p");
  std::partial_sum(ends.begin(), ends.end(), ends.begin());
  return [branches = given.branches, ends](Planner& planner, Random& random) {
    planner.run(branches[draw_weighted(ends, random)]);
  };
}

Rule as_pillow(const Arguments& given) {
  return
      [steps = given.branches.at(0), with_hue = given.integer("with_hue") != 0](
          Planner& planner, Random&) { planner.as_pillow([&] { planner.run(steps); }, with_hue); };
}

// What the operations do at the highest magnitude.
struct Extremes {
  double shear;
  Point shift;
  double degrees;
  double colour;
  int lost_bits;
};

// Those of RandAugment and AutoAugment.
Extremes usual_extremes(Size size) {
  constexpr double kShare = 150.0 / 331;
  return {0.3, {kShare * size.width, kShare * size.height}, 30, 0.9, 4};
}

// Only AutoAugment inverts.
Operation draw_operation(Random& random) {
  return static_cast<Operation>(random.up_to(static_cast<int>(Operation::equalize)));
}

// `strength` goes from 0 to 1, and gets a random sign.
void augment(Planner& planner, Random& random, Operation operation, double strength,
             const Extremes& most, const Warper& warper) {
  const double amount = random.up_to(1) == 0 ? strength : -strength;
  const double shear = std::atan(amount * most.shear) * (180 / std::numbers::pi);
  // Rounds to a float first, so that an error in a double's last bits can't cost a whole pixel.
  const auto pixels = [&](double extreme) -> double {
    return std::trunc(static_cast<float>(amount * extreme));
  };
  const double factor = 1 + amount * most.colour;
  switch (operation) {
    case Operation::identity:
      return;
    case Operation::shear_x:
      return warper.move(planner, {0, {}, 1, {shear, 0}, Point{}});
    case Operation::shear_y:
      return warper.move(planner, {0, {}, 1, {0, shear}, Point{}});
    case Operation::translate_x:
      return warper.move(planner, {0, {pixels(most.shift.x), 0}, 1, {}, {}});
    case Operation::translate_y:
      return warper.move(planner, {0, {0, pixels(most.shift.y)}, 1, {}, {}});
    case Operation::rotate:
      return warper.move(planner, {amount * most.degrees, {}, 1, {}, {}});
    case Operation::brightness:
      return planner.paint(effect::Brightness{factor});
    case Operation::saturation:
      return planner.paint(effect::Saturation{factor});
    case Operation::contrast:
      return planner.paint(effect::Contrast{factor});
    case Operation::sharpness:
      return planner.paint(effect::Sharpness{factor});
    case Operation::posterize:
      return planner.paint(effect::Posterize{round_even(8 - strength * most.lost_bits)});
    case Operation::solarize:
      return planner.paint(effect::Solarize{static_cast<float>(255 * (1 - strength))});
    case Operation::autocontrast:
      return planner.paint(effect::Autocontrast{});
    case Operation::equalize:
      return planner.paint(effect::Equalize{});
    case Operation::invert:
      return planner.paint(effect::Solarize{0});
  }
}

Rule trivial_augment_wide(const Arguments& given) {
  return [highest = given.integer("num_magnitude_bins") - 1, warper = given.warper()](
             Planner& planner, Random& random) {
    const double strength = static_cast<double>(random.up_to(highest)) / highest;
    augment(planner, random, draw_operation(random), strength, {0.99, {32, 32}, 135, 0.99, 6},
            warper);
  };
}

Rule rand_augment(const Arguments& given) {
  return [count = given.integer("num_ops"),
          strength = given.number("magnitude") / (given.number("num_magnitude_bins") - 1),
          warper = given.warper()](Planner& planner, Random& random) {
    for (int n = 0; n < count; ++n) {
      augment(planner, random, draw_operation(random), strength, usual_extremes(planner.size()),
              warper);
    }
  };
}

Rule auto_augment(const Arguments& given) {
  const std::map<std::string, Policy> policies = {
      {"imagenet", kImageNetPolicy}, {"cifar10", kCifar10Policy}, {"svhn", kSvhnPolicy}};
  return [policy = policies.at(given.text("policy")), warper = given.warper()](Planner& planner,
                                                                               Random& random) {
    const size_t first = size_t{2} * random.up_to(kPolicyPairs - 1);
    for (const auto& [operation, p, magnitude] : {policy[first], policy[first + 1]}) {
      if (random.uniform() >= p) continue;
      augment(planner, random, operation, magnitude / 9.0, usual_extremes(planner.size()), warper);
    }
  };
}

}  // namespace

Rules policy_rules() {
  return {{"RandomApply", random_apply},
          {"RandomChoice", random_choice},
          {"TrivialAugmentWide", trivial_augment_wide},
          {"RandAugment", rand_augment},
          {"AutoAugment", auto_augment},
          {"AsPillow", as_pillow}};
}

}  // namespace headrace
