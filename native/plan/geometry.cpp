// Sizes, offsets and their rounding follow torchvision.transforms.v2.
#include "plan/geometry.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <string>

#include "core/errors.h"

namespace headrace {
namespace {

// Leaves room to add two sides, or a side and a vector, in an int.
constexpr double kLongestSide = 1 << 29;

int checked_side(double side) {
  if (side > kLongestSide) throw SampleFailure("the steps would make a side over 2^29 pixels long");
  return static_cast<int>(side);
}

// Python's round(): ties go to the even neighbour.
int round_even(double value) {
  return static_cast<int>(std::nearbyint(std::min(value, 2 * kLongestSide)));
}

Axis whole(int length) { return {{0, length}, length, 0, {0, length}}; }

Size resized_size(const step::Resize& resize, Size size) {
  if (resize.size.area() > 0) return resize.size;
  const double shorter = std::min(size.height, size.width);
  const double longer = std::max(size.height, size.width);
  double new_shorter = resize.shorter;
  double new_longer = std::floor(new_shorter * longer / shorter);
  if (resize.shorter == 0) {
    new_shorter = resize.max_size * shorter / longer;
    new_longer = resize.max_size;
  } else if (resize.max_size > 0 && new_longer > resize.max_size) {
    new_shorter = resize.max_size * new_shorter / new_longer;
    new_longer = resize.max_size;
  }
  const Size upright{checked_side(new_longer), std::max(checked_side(new_shorter), 1)};
  return size.width <= size.height ? upright : Size{upright.width, upright.height};
}

Rect random_window(const step::RandomResizedCrop& crop, Size size, Random random) {
  for (int attempt = 0; attempt < crop.attempts; ++attempt) {
    const double area =
        static_cast<double>(size.area()) * random.uniform(crop.scale[0], crop.scale[1]);
    const double ratio = std::exp(random.uniform(std::log(crop.ratio[0]), std::log(crop.ratio[1])));
    const int width = round_even(std::sqrt(area * ratio));
    const int height = round_even(std::sqrt(area / ratio));
    if (width > 0 && width <= size.width && height > 0 && height <= size.height) {
      const int top = random.up_to(size.height - height);
      return {top, random.up_to(size.width - width), height, width};
    }
  }
  Size window = size;
  const double ratio = static_cast<double>(size.width) / size.height;
  if (ratio < crop.ratio[0]) {
    window.height = std::max(round_even(size.width / crop.ratio[0]), 1);
  } else if (ratio > crop.ratio[1]) {
    window.width = std::max(round_even(size.height * crop.ratio[1]), 1);
  }
  return {(size.height - window.height) / 2, (size.width - window.width) / 2, window.height,
          window.width};
}

class Planner {
 public:
  Planner(Size stored, int orientation, const SampleKey& key) : key_(key) {
    geometry_.transposed = orientation >= 5;
    if (geometry_.transposed) std::swap(stored.height, stored.width);
    geometry_.passes.push_back({Sampling::copy, whole(stored.height), whole(stored.width), {}});
    // Each orientation is that transposition, then flips.
    if (orientation % 4 == 2 || orientation % 4 == 3) flip(last().across);
    if (orientation % 4 == 3 || orientation % 4 == 0) flip(last().down);
  }

  void operator()(const step::Region& region) {
    if (region.rect.bottom() > size().height || region.rect.right() > size().width) {
      throw std::out_of_range("the image is only " + size().text());
    }
    crop(region.rect);
  }

  void operator()(const step::Resize& step) { resize(resized_size(step, size()), step.filter); }

  void operator()(const step::CenterCrop& step) {
    static constexpr std::array<uint8_t, 1> kBlack = {0};
    const int rows = std::max(step.size.height - size().height, 0);
    const int columns = std::max(step.size.width - size().width, 0);
    if (rows + columns > 0 && !step.may_pad) {
      throw SampleFailure("the image is " + size().text() +
                          ", and CenterCrop can't pad it after Normalize: put Normalize last");
    }
    pad({columns / 2, rows / 2, (columns + 1) / 2, (rows + 1) / 2}, Sampling::constant, kBlack);
    crop({round_even((size().height - step.size.height) / 2.0),
          round_even((size().width - step.size.width) / 2.0), step.size.height, step.size.width});
  }

  void operator()(const step::RandomCrop& step) {
    auto [left, top, right, bottom] = step.padding;
    if (step.pad_if_needed) {
      const int rows = std::max(step.size.height - (top + size().height + bottom), 0);
      const int columns = std::max(step.size.width - (left + size().width + right), 0);
      top += rows;
      bottom += rows;
      left += columns;
      right += columns;
    }
    pad({left, top, right, bottom}, step.border, step.fill);
    if (size().height < step.size.height || size().width < step.size.width) {
      throw SampleFailure("RandomCrop needs an image " + step.size.text() + ", but this one is " +
                          size().text() + ": resize it first, or pass pad_if_needed=True");
    }
    Random random = key_.draws(step.random_step);
    const int row = random.up_to(size().height - step.size.height);
    crop({row, random.up_to(size().width - step.size.width), step.size.height, step.size.width});
  }

  void operator()(const step::RandomResizedCrop& step) {
    crop(random_window(step, size(), key_.draws(step.random_step)));
    resize(step.size, step.filter);
  }

  void operator()(const step::RandomFlip& step) {
    if (key_.draws(step.random_step).uniform() < step.probability) {
      flip(step.vertical ? last().down : last().across);
    }
  }

  // Works back from the output, so that each pass makes only what the next one reads.
  Geometry finish(int64_t max_pixels) && {
    Rect needed{0, 0, size().height, size().width};
    for (auto pass = geometry_.passes.rbegin(); pass != geometry_.passes.rend(); ++pass) {
      check_pixel_limit("after the steps, the image would be", needed.size(), max_pixels);
      pass->down.kept.keep(needed.top, needed.height);
      pass->across.kept.keep(needed.left, needed.width);
      const Span rows = reach(pass->down, pass->sampling);
      const Span columns = reach(pass->across, pass->sampling);
      pass->down.source.start -= rows.start;
      pass->across.source.start -= columns.start;
      needed = {rows.start, columns.start, rows.length, columns.length};
    }
    geometry_.region = geometry_.transposed ? needed.transposed() : needed;
    return std::move(geometry_);
  }

 private:
  Pass& last() { return geometry_.passes.back(); }
  Size size() const { return geometry_.size(); }

  static void flip(Axis& axis) { axis.kept.backwards = !axis.kept.backwards; }

  void crop(Rect rect) {
    last().down.kept.keep(rect.top, rect.height);
    last().across.kept.keep(rect.left, rect.width);
  }

  // What was kept so far becomes the source of a resize or padding.
  void rescale(Size scaled, Sampling sampling) {
    if (last().sampling != Sampling::copy) {
      geometry_.passes.push_back({Sampling::copy, whole(size().height), whole(size().width), {}});
    }
    last().sampling = sampling;
    last().down = {last().down.kept, scaled.height, 0, {0, scaled.height}};
    last().across = {last().across.kept, scaled.width, 0, {0, scaled.width}};
  }

  void resize(Size scaled, Sampling filter) {
    // Bicubic values overshoot and are clipped between the two directions, so their order shows.
    // A pass goes across first; so does Pillow 13, unless far more rows than columns are lost.
    const int lost_rows = size().height - scaled.height;
    if (filter == Sampling::bicubic && lost_rows > std::max(2 * (size().width - scaled.width), 0)) {
      rescale({scaled.height, size().width}, filter);
    }
    if (scaled != size()) rescale(scaled, filter);
  }

  // Negative padding crops.
  void pad(std::array<int, 4> sides, Sampling border, std::span<const uint8_t> fill) {
    const auto cut = [&](int side) { return std::max(-sides[side], 0); };
    const auto add = [&](int side) -> double { return std::max(sides[side], 0); };
    const Rect inner{cut(1), cut(0), size().height - cut(1) - cut(3),
                     size().width - cut(0) - cut(2)};
    if (inner.height <= 0 || inner.width <= 0) {
      throw SampleFailure("negative padding leaves nothing of an image " + size().text());
    }
    crop(inner);
    const Size padded{checked_side(add(1) + inner.height + add(3)),
                      checked_side(add(0) + inner.width + add(2))};
    if (padded == size()) return;
    rescale(padded, border);
    last().down.border = std::max(sides[1], 0);
    last().across.border = std::max(sides[0], 0);
    last().fill = fill;
  }

  SampleKey key_;
  Geometry geometry_;
};

}  // namespace

Geometry plan_geometry(const Program& program, Size stored, int orientation, const SampleKey& key) {
  checked_side(std::max(stored.height, stored.width));
  Planner planner(stored, orientation, key);
  for (const Step& step : program.steps) std::visit(planner, step);
  return std::move(planner).finish(program.max_pixels);
}

void check_pixel_limit(const char* subject, Size size, int64_t max_pixels) {
  if (size.area() <= max_pixels) return;
  throw SampleFailure(std::string(subject) + " " + std::to_string(size.width) + " x " +
                      std::to_string(size.height) + " = " + std::to_string(size.area()) +
                      " pixels, over the limit of " + std::to_string(max_pixels) +
                      " pixels: raise max_pixels in Decode() or decode() if that is intended");
}

}  // namespace headrace
