// Rotating and shearing, for RandomRotation, RandomAffine and the augmentation policies.
#pragma once

#include <optional>

#include "plan/planner.h"

namespace headrace {

// The arguments of torchvision's affine().
struct Motion {
  double degrees = 0;  // clockwise
  Point shift;
  double scale = 1;
  Point shear_degrees;
  std::optional<Point> centre;  // by default, the image's
};

struct Warper {
  Sampling filter;
  Fill fill;

  void move(Planner& planner, const Motion& motion) const;
};

}  // namespace headrace
