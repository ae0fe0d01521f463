// Steps that fold into a pass: crops, flips, padding and resizing.
#include <algorithm>
#include <stdexcept>

#include "core/errors.h"
#include "steps/steps.h"

namespace headrace {
namespace {

using Sides = std::array<int, 4>;

Sides padding_of(const Arguments& given) {
  Sides sides{};
  std::ranges::copy(given.numbers("padding"), sides.begin());
  return sides;
}

// A limit of 0 is none.
Size with_shorter_side(Size size, int wanted, int max_size) {
  const double shorter = std::min(size.height, size.width);
  const double longer = std::max(size.height, size.width);
  double new_shorter = wanted;
  double new_longer = std::floor(new_shorter * longer / shorter);
  if (wanted == 0) {
    new_shorter = max_size * shorter / longer;
    new_longer = max_size;
  } else if (max_size > 0 && new_longer > max_size) {
    new_shorter = max_size * new_shorter / new_longer;
    new_longer = max_size;
  }
  const Size upright{checked_side(new_longer), std::max(checked_side(new_shorter), 1)};
  return size.width <= size.height ? upright : Size{upright.width, upright.height};
}

Rect random_window(Size size, Bounds scale, Bounds ratios, int attempts, Random& random) {
  for (int attempt = 0; attempt < attempts; ++attempt) {
    const double area = static_cast<double>(size.area()) * scale.draw(random);
    const double ratio = ratios.draw_logarithmic(random);
    const int width = round_even(std::sqrt(area * ratio));
    const int height = round_even(std::sqrt(area / ratio));
    if (width > 0 && width <= size.width && height > 0 && height <= size.height) {
      const int top = random.up_to(size.height - height);
      return {top, random.up_to(size.width - width), height, width};
    }
  }
  Size window = size;
  const double ratio = static_cast<double>(size.width) / size.height;
  if (ratio < ratios.low) {
    window.height = std::max(round_even(size.width / ratios.low), 1);
  } else if (ratio > ratios.high) {
    window.width = std::max(round_even(size.height * ratios.high), 1);
  }
  return {(size.height - window.height) / 2, (size.width - window.width) / 2, window.height,
          window.width};
}

// decode()'s.
Rule region(const Arguments& given) {
  const Rect rect{given.integer("top"), given.integer("left"), given.integer("height"),
                  given.integer("width")};
  return [rect](Planner& planner, Random&) {
    if (rect.bottom() > planner.size().height || rect.right() > planner.size().width) {
      throw std::out_of_range("the image is only " + planner.size().text());
    }
    planner.crop(rect);
  };
}

Rule resize(const Arguments& given) {
  const Sampling filter = given.sampling("interpolation");
  if (given.numbers("size").size() == 2) {
    return [filter, size = given.size("size")](Planner& planner, Random&) {
      planner.resize(size, filter);
    };
  }
  const int shorter = given.has("size") ? given.integer("size") : 0;
  const int max_size = given.has("max_size") ? given.integer("max_size") : 0;
  return [=](Planner& planner, Random&) {
    planner.resize(with_shorter_side(planner.size(), shorter, max_size), filter);
  };
}

Rule random_resize(const Arguments& given) {
  return [least = given.integer("min_size"), end = given.integer("max_size"),
          filter = given.sampling("interpolation")](Planner& planner, Random& random) {
    const int shorter = least + random.up_to(end - 1 - least);
    planner.resize(with_shorter_side(planner.size(), shorter, 0), filter);
  };
}

Rule pad(const Arguments& given) {
  return [sides = padding_of(given), border = given.sampling("padding_mode"), fill = given.fill()](
             Planner& planner, Random&) { planner.pad(sides, border, fill); };
}

Rule center_crop(const Arguments& given) {
  return [size = given.size("size")](Planner& planner, Random&) {
    const int rows = std::max(size.height - planner.size().height, 0);
    const int columns = std::max(size.width - planner.size().width, 0);
    if (rows + columns > 0 && planner.normalized()) {
      throw SampleFailure("the image is " + planner.size().text() +
                          ", and CenterCrop can't pad it after Normalize: put Normalize last");
    }
    planner.pad({columns / 2, rows / 2, (columns + 1) / 2, (rows + 1) / 2}, Sampling::constant, {});
    planner.crop({round_even((planner.size().height - size.height) / 2.0),
                  round_even((planner.size().width - size.width) / 2.0), size.height, size.width});
  };
}

Rule random_crop(const Arguments& given) {
  return
      [size = given.size("size"), sides = padding_of(given),
       pad_if_needed = given.integer("pad_if_needed") != 0, border = given.sampling("padding_mode"),
       fill = given.fill()](Planner& planner, Random& random) {
        const auto [left, top, right, bottom] = sides;
        const auto lack = [&](int wanted, int length) {
          return pad_if_needed ? std::max(wanted - length, 0) : 0;
        };
        const int rows = lack(size.height, top + planner.size().height + bottom);
        const int columns = lack(size.width, left + planner.size().width + right);
        planner.pad({left + columns, top + rows, right + columns, bottom + rows}, border, fill);
        const Size padded = planner.size();
        if (padded.height < size.height || padded.width < size.width) {
          throw SampleFailure("RandomCrop needs an image " + size.text() + ", but this one is " +
                              padded.text() + ": resize it first, or pass pad_if_needed=True");
        }
        const int row = random.up_to(padded.height - size.height);
        planner.crop({row, random.up_to(padded.width - size.width), size.height, size.width});
      };
}

Rule random_resized_crop(const Arguments& given) {
  return [size = given.size("size"), scale = given.range("scale"), ratio = given.range("ratio"),
          attempts = given.integer("attempts"),
          filter = given.sampling("interpolation")](Planner& planner, Random& random) {
    planner.crop(random_window(planner.size(), scale, ratio, attempts, random));
    planner.resize(size, filter);
  };
}

template <bool kVertical>
Rule random_flip(const Arguments& given) {
  return [p = given.number("p")](Planner& planner, Random& random) {
    if (random.uniform() < p) planner.flip(kVertical);
  };
}

Rule sanitize_bounding_boxes(const Arguments& given) {
  return [least = given.number("min_size"), least_area = given.number("min_area")](Planner& planner,
                                                                                   Random&) {
    planner.drop_boxes([&](const Box& box) {
      // In the precision that is delivered, so that rounding errors drop no box of one pixel.
      const auto width = static_cast<float>(box.high.x - box.low.x);
      const auto height = static_cast<float>(box.high.y - box.low.y);
      return std::min(width, height) < least || width * height < least_area;
    });
  };
}

}  // namespace

Rules cropping_rules() {
  return {{"Region", region},
          {"Resize", resize},
          {"RandomResize", random_resize},
          {"Pad", pad},
          {"CenterCrop", center_crop},
          {"RandomCrop", random_crop},
          {"RandomResizedCrop", random_resized_crop},
          {"RandomHorizontalFlip", random_flip<false>},
          {"RandomVerticalFlip", random_flip<true>},
          {"SanitizeBoundingBoxes", sanitize_bounding_boxes}};
}

}  // namespace headrace
