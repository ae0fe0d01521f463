// Geometry that only other libraries' transforms have, with their rounding.
#include <algorithm>
#include <cstdlib>

#include "steps/steps.h"

namespace headrace {
namespace {

// How many rows and columns `size` lacks to be `wanted`.
Size lacking(Size size, Size wanted) {
  return {std::max(wanted.height - size.height, 0), std::max(wanted.width - size.width, 0)};
}

Rule center_crop_or_pad(const Arguments& given) {
  return [size = given.size("size"), border = given.sampling("padding_mode"), fill = given.fill(),
          rounds_down = given.integer("rounds_down") != 0,
          odd = given.integer("pads_start")](Planner& planner, Random&) {
    const Size lack = lacking(planner.size(), size);
    const int top = (lack.height + odd) / 2;
    const int left = (lack.width + odd) / 2;
    planner.pad({left, top, lack.width - left, lack.height - top}, border, fill);
    const auto half = [&](int spare) { return rounds_down ? spare / 2 : round_even(spare / 2.0); };
    planner.crop({half(planner.size().height - size.height),
                  half(planner.size().width - size.width), size.height, size.width});
  };
}

Rule random_crop_or_pad(const Arguments& given) {
  return [size = given.size("size"), border = given.sampling("padding_mode"), fill = given.fill()](
             Planner& planner, Random& random) {
    // Each is the padding before the image if that is too small, and else the window's corner.
    const int row = random.up_to(std::abs(planner.size().height - size.height));
    const int column = random.up_to(std::abs(planner.size().width - size.width));
    const Size lack = lacking(planner.size(), size);
    const int top = std::min(row, lack.height);
    const int left = std::min(column, lack.width);
    planner.pad({left, top, lack.width - left, lack.height - top}, border, fill);
    planner.crop({row - top, column - left, size.height, size.width});
  };
}

Rule resize_keep_ratio(const Arguments& given) {
  return [target = given.size("size"), longest = given.number("longest"),
          filter = given.sampling("interpolation"), scale_p = given.number("scale_p"),
          scales = given.range("scale"), scales_area = given.integer("scales_area") != 0,
          ratio_p = given.number("ratio_p"),
          ratios = given.range("ratio")](Planner& planner, Random& random) {
    const double height = planner.size().height;
    const double width = planner.size().width;
    const auto [least, most] = std::minmax({height / target.height, width / target.width});
    const double reduction = most * longest + least * (1 - longest);
    double scale = 1;
    if (random.uniform() < scale_p) {
      scale = scales_area ? 1 / std::sqrt(scales.draw(random)) : scales.draw(random);
    }
    const double widening =
        random.uniform() < ratio_p ? std::sqrt(ratios.draw_logarithmic(random)) : 1;
    const auto side = [&](double length) {
      return std::max(checked_side(std::nearbyint(length / reduction)), 1);
    };
    planner.resize({side(height * (scale / widening)), side(width * (scale * widening))}, filter);
  };
}

}  // namespace

Rules library_rules() {
  return {{"CenterCropOrPad", center_crop_or_pad},
          {"RandomCropOrPad", random_crop_or_pad},
          {"ResizeKeepRatio", resize_keep_ratio}};
}

}  // namespace headrace
