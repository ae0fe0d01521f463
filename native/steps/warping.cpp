// Steps that rotate, shear and tilt.
#include <array>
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
Size expanded(const Motion& motion, Size size, Arithmetic arithmetic) {
  if (!motion.centre && std::fmod(motion.degrees, 90) == 0) {
    return std::fmod(motion.degrees, 180) == 0 ? size : Size{size.width, size.height};
  }
  const Transform transform = undone(motion, size);
  const Point centre = transform(middle(size));
  const auto length = [&](double Point::* axis) {
    const double grace = arithmetic == Arithmetic::pillow ? 1e-9 : 1e-4;  // for rounding errors
    const double reach = std::abs(transform.horizontal.*axis) * middle(size).x +
                         std::abs(transform.vertical.*axis) * middle(size).y - grace;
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
    const Size after = expand ? expanded(motion, before, planner.arithmetic()) : before;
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

// Clockwise from the top left.
using Corners = std::array<Point, 4>;

// Twice the signed area of a triangle.
double area(Point a, Point b, Point c) {
  return (b.x - a.x) * (c.y - a.y) - (b.y - a.y) * (c.x - a.x);
}

// Maps the corners of the unit square to these. There is no such map if three lie on a line.
std::optional<Transform> from_unit_square(const Corners& corners) {
  const auto [a, b, c, d] = corners;
  // Each corner's depth is in proportion to the triangle of the three others.
  const double a_depth = area(b, c, d);
  const double b_depth = area(c, d, a);
  const double d_depth = area(a, b, c);
  if (a_depth * b_depth * d_depth * area(d, a, b) == 0) return std::nullopt;
  const Point origin{a.x * a_depth, a.y * a_depth};
  return Transform{{b.x * b_depth - origin.x, b.y * b_depth - origin.y},
                   {d.x * d_depth - origin.x, d.y * d_depth - origin.y},
                   origin,
                   {b_depth - a_depth, d_depth - a_depth},
                   a_depth};
}

Rule random_perspective(const Arguments& given) {
  return [scale = given.number("distortion_scale"), p = given.number("p"), warper = given.warper()](
             Planner& planner, Random& random) {
    if (random.uniform() >= p) return;
    const Size size = planner.size();
    const auto inset = [&](int side) -> double {
      return random.up_to(static_cast<int>(scale * (side >> 1)));
    };
    const double right = size.width - 1;
    const double bottom = size.height - 1;
    const auto tilted = from_unit_square({{{inset(size.width), inset(size.height)},
                                           {right - inset(size.width), inset(size.height)},
                                           {right - inset(size.width), bottom - inset(size.height)},
                                           {inset(size.width), bottom - inset(size.height)}}});
    if (!tilted) return;
    planner.warp(tilted->inverse().then(Transform::stretch(right, bottom)), size, warper.filter,
                 warper.fill);
  };
}

}  // namespace

void Warper::move(Planner& planner, const Motion& motion) const {
  planner.warp(undone(motion, planner.size()), planner.size(), filter, fill);
}

Rules warping_rules() {
  return {{"RandomRotation", random_rotation},
          {"RandomAffine", random_affine},
          {"RandomPerspective", random_perspective}};
}

}  // namespace headrace
