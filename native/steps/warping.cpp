// Steps that rotate and shear.
#include <numbers>

#include "steps/steps.h"

namespace headrace {
namespace {

double radians(double degrees) { return degrees * (std::numbers::pi / 180); }

Point middle(Size size) { return {size.width / 2.0, size.height / 2.0}; }

// Maps each point of the result to the source: the motion's inverse, with its last part first.
Transform undone(const Motion& motion, Size size) {
  const Point centre = motion.centre.value_or(middle(size));
  const double sine = std::sin(radians(motion.degrees));
  const double cosine = std::cos(radians(motion.degrees));
  return Transform::shift(-centre.x - motion.shift.x, -centre.y - motion.shift.y)
      .then(Transform::stretch(1 / motion.scale, 1 / motion.scale))
      .then({{cosine, -sine}, {sine, cosine}, {}})
      .then({{1, std::tan(radians(motion.shear_degrees.y))}, {0, 1}, {}})
      .then({{1, 0}, {std::tan(radians(motion.shear_degrees.x)), 1}, {}})
      .then(Transform::shift(centre.x, centre.y));
}

// The size of the box of whole pixels that a rotated image touches.
Size expanded(const Motion& motion, Size size) {
  if (!motion.centre && std::fmod(motion.degrees, 90) == 0) {
    return std::fmod(motion.degrees, 180) == 0 ? size : Size{size.width, size.height};
  }
  const Transform transform = undone(motion, size);
  const Point centre = transform(middle(size));
  const auto length = [&](double Point::* axis) {
    constexpr double kGrace = 1e-4;  // for rounding errors
    const double reach = std::abs(transform.horizontal.*axis) * middle(size).x +
                         std::abs(transform.vertical.*axis) * middle(size).y - kGrace;
    return checked_side(std::ceil(centre.*axis + reach) - std::floor(centre.*axis - reach));
  };
  return {length(&Point::y), length(&Point::x)};
}

std::optional<Point> centre_of(const Arguments& given) {
  if (!given.has("center")) return std::nullopt;
  return Point{given.number("center", 0), given.number("center", 1)};
}

Rule random_rotation(const Arguments& given) {
  return [degrees = given.range("degrees"), centre = centre_of(given),
          expand = given.integer("expand") != 0, filter = given.sampling("interpolation"),
          fill = given.fill()](Planner& planner, Random& random) {
    const Motion motion{-degrees.draw(random), {}, 1, {}, centre};
    const Size before = planner.size();
    const Size after = expand ? expanded(motion, before) : before;
    const auto centred =
        Transform::shift(middle(before).x - middle(after).x, middle(before).y - middle(after).y);
    planner.warp(centred.then(undone(motion, before)), after, filter, fill);
  };
}

Rule random_affine(const Arguments& given) {
  const Bounds shares = given.range_or("translate", 0);
  return [degrees = given.range("degrees"), reach = Point{shares.low, shares.high},
          scale = given.range_or("scale", 1), shear_x = given.range_or("shear", 0),
          shear_y = given.range_or("shear", 0, 1), centre = centre_of(given),
          warper = given.warper()](Planner& planner, Random& random) {
    const auto shift = [&](double most) { return std::nearbyint(random.uniform(-most, most)); };
    const Size size = planner.size();
    warper.move(planner, {degrees.draw(random),
                          {shift(reach.x * size.width), shift(reach.y * size.height)},
                          scale.draw(random),
                          {shear_x.draw(random), shear_y.draw(random)},
                          centre});
  };
}

}  // namespace

void Warper::move(Planner& planner, const Motion& motion) const {
  planner.warp(undone(motion, planner.size()), planner.size(), filter, fill);
}

Rules warping_rules() {
  return {{"RandomRotation", random_rotation}, {"RandomAffine", random_affine}};
}

}  // namespace headrace
