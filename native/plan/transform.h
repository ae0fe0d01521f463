// Affine maps between images. Coordinates count from the outer corner of the first pixel.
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

  static Transform shift(double x, double y) { return {{1, 0}, {0, 1}, {x, y}}; }
  static Transform stretch(double x, double y) { return {{x, 0}, {0, y}, {}}; }

  Point linear(Point p) const {
    return {horizontal.x * p.x + vertical.x * p.y, horizontal.y * p.x + vertical.y * p.y};
  }
  Point operator()(Point p) const { return {linear(p).x + origin.x, linear(p).y + origin.y}; }

  Transform then(const Transform& next) const {
    return {next.linear(horizontal), next.linear(vertical), next(origin)};
  }

  Transform inverse() const {
    const double area = horizontal.x * vertical.y - horizontal.y * vertical.x;
    return shift(-origin.x, -origin.y)
        .then({{vertical.y / area, -horizontal.y / area},
               {-vertical.x / area, horizontal.x / area},
               {}});
  }
};

}  // namespace headrace
