// Affine and projective maps between images. Coordinates count from the outer corner of the first
// pixel.
#pragma once

namespace headrace {

struct Point {
  double x = 0;
  double y = 0;
};

struct Transform {
  Point horizontal{1, 0};  // where each axis's unit vector is mapped to
  Point vertical{0, 1};
  Point origin;
  // In perspective, both coordinates of a result are divided by depth().
  Point tilt{};
  double origin_depth = 1;

  static Transform shift(double x, double y) { return {{1, 0}, {0, 1}, {x, y}}; }
  static Transform stretch(double x, double y) { return {{x, 0}, {0, y}, {}}; }

  Point linear(Point p) const {
    return {horizontal.x * p.x + vertical.x * p.y, horizontal.y * p.x + vertical.y * p.y};
  }
  // Of a unit square's image. It is negative for a mirror image.
  double area() const { return horizontal.x * vertical.y - horizontal.y * vertical.x; }
  bool is_affine() const { return tilt.x == 0 && tilt.y == 0 && origin_depth == 1; }
  // A point in homogeneous coordinates has a `weight`, which is 0 for a direction.
  Point undivided(Point p, double weight = 1) const {
    return {linear(p).x + origin.x * weight, linear(p).y + origin.y * weight};
  }
  double depth(Point p, double weight = 1) const {
    return tilt.x * p.x + tilt.y * p.y + origin_depth * weight;
  }
  Point operator()(Point p) const {
    constexpr double kHorizon = 1e-30;  // a point on it goes far away, but stays a number
    const double divisor = depth(p) == 0 ? kHorizon : depth(p);
    return {undivided(p).x / divisor, undivided(p).y / divisor};
  }

  Transform then(const Transform& next) const {
    return {next.undivided(horizontal, tilt.x),
            next.undivided(vertical, tilt.y),
            next.undivided(origin, origin_depth),
            {next.depth(horizontal, tilt.x), next.depth(vertical, tilt.y)},
            next.depth(origin, origin_depth)};
  }

  Transform inverse() const {
    const double area = this->area();
    if (!is_affine()) {  // the adjugate will do, since a common factor is divided out
      return {{vertical.y * origin_depth - origin.y * tilt.y,
               origin.y * tilt.x - horizontal.y * origin_depth},
              {origin.x * tilt.y - vertical.x * origin_depth,
               horizontal.x * origin_depth - origin.x * tilt.x},
              {vertical.x * origin.y - origin.x * vertical.y,
               origin.x * horizontal.y - horizontal.x * origin.y},
              {horizontal.y * tilt.y - vertical.y * tilt.x,
               vertical.x * tilt.x - horizontal.x * tilt.y},
              area};
    }
    return shift(-origin.x, -origin.y)
        .then({{vertical.y / area, -horizontal.y / area},
               {-vertical.x / area, horizontal.x / area},
               {}});
  }
};

}  // namespace headrace
