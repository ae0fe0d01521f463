#include "plan/planner.h"

#include <algorithm>
#include <utility>

#include "core/errors.h"

namespace headrace {
namespace {

// A warp's positions are floats, and its offsets ints.
constexpr int kLongestWarpedSide = 1 << 22;
constexpr int64_t kMostWarpedPixels = 2'000'000'000;

Transform flipping(bool vertical, Size size) {
  return vertical ? Transform::stretch(1, -1).then(Transform::shift(0, size.height))
                  : Transform::stretch(-1, 1).then(Transform::shift(size.width, 0));
}

}  // namespace

void Coordinates::move(const Transform& transform, Size size) {
  moved = moved.then(transform);
  const auto bounds = [](std::initializer_list<double> values, double length) {
    const auto [low, high] = std::minmax(values);
    return std::pair(std::clamp(low, 0.0, length), std::clamp(high, 0.0, length));
  };
  for (Box& box : boxes) {
    const Point a = transform(box.low);
    const Point b = transform({box.high.x, box.low.y});
    const Point c = transform({box.low.x, box.high.y});
    const Point d = transform(box.high);
    std::tie(box.low.x, box.high.x) = bounds({a.x, b.x, c.x, d.x}, size.width);
    std::tie(box.low.y, box.high.y) = bounds({a.y, b.y, c.y, d.y}, size.height);
  }
}

Planner::Planner(const Program& program, const Origin& origin, const SampleKey& key)
    : program_(program), key_(key), image_(origin, channels_for(origin)) {}

int Planner::channels_for(const Origin& origin) const {
  return program_.channels > 0 ? program_.channels : origin.shape.channels;
}

size_t Planner::add_image(const Origin& origin) {
  rasters_.emplace_back(origin, channels_for(origin));
  return rasters_.size() - 1;
}

size_t Planner::add_mask(const Origin& origin, std::string_view name) {
  rasters_.emplace_back(origin, origin.shape.channels, name);
  return rasters_.size() - 1;
}

size_t Planner::add_coordinates(const Origin& origin, std::vector<Box> boxes) {
  Coordinates added{std::move(boxes), {}};
  added.move(origin.transposes() ? Transform{{0, 1}, {1, 0}, {}} : Transform{}, size());
  for (const bool vertical : {false, true}) {
    if (origin.flips(vertical)) added.move(flipping(vertical, size()), size());
  }
  coordinates_.push_back(std::move(added));
  return coordinates_.size() - 1;
}

void Planner::run(std::span<const Step> steps) {
  for (const Step& step : steps) {
    Random random = key_.random_values(step.random_step);
    step.rule(*this, random);
  }
}

template <class Change>
void Planner::change_rasters(const Change& change) {
  change(image_);
  for (PassBuilder& raster : rasters_) change(raster);
}

// Call this once the rasters have their new size.
void Planner::move(const Transform& transform) {
  for (Coordinates& field : coordinates_) field.move(transform, size());
}

void Planner::crop(Rect rect) {
  change_rasters([&](PassBuilder& raster) { raster.crop(rect); });
  move(Transform::shift(-rect.left, -rect.top));
}

void Planner::flip(bool vertical) {
  change_rasters([&](PassBuilder& raster) { raster.flip(vertical); });
  move(flipping(vertical, size()));
}

void Planner::resize(Size scaled, Sampling filter) {
  const Size before = size();
  change_rasters([&](PassBuilder& raster) { raster.resize(scaled, filter); });
  move(Transform::stretch(static_cast<double>(scaled.width) / before.width,
                          static_cast<double>(scaled.height) / before.height));
}

void Planner::pad(std::array<int, 4> sides, Sampling border, const Fill& fill) {
  const auto cut = [&](int side) { return std::max(-sides[side], 0); };
  const auto add = [&](int side) -> double { return std::max(sides[side], 0); };
  const Rect kept{cut(1), cut(0), size().height - cut(1) - cut(3), size().width - cut(0) - cut(2)};
  if (kept.height <= 0 || kept.width <= 0) {
    throw SampleFailure("negative padding leaves nothing of an image " + size().text());
  }
  crop(kept);
  const Size padded{checked_side(add(1) + kept.height + add(3)),
                    checked_side(add(0) + kept.width + add(2))};
  if (padded == size()) return;
  const Rect inner{std::max(sides[1], 0), std::max(sides[0], 0), kept.height, kept.width};
  change_rasters([&](PassBuilder& raster) { raster.pad(padded, inner, border, fill); });
  move(Transform::shift(inner.left, inner.top));
}

void Planner::warp(const Transform& to_source, Size size, Sampling filter, const Fill& fill) {
  check_pixel_limit("after the steps, the image would be", size, program_.max_pixels);
  const Size before = image_.size();
  if (std::max(before.height, before.width) >= kLongestWarpedSide ||
      before.area() > kMostWarpedPixels) {
    throw SampleFailure("an image " + before.text() + " is too large to turn: resize it first");
  }
  change_rasters(
      [&](PassBuilder& raster) { raster.warp(to_source, size, filter, fill, arithmetic_); });
  move(to_source.inverse());
}

void Planner::paint(Effect effect) {
  const auto set_arithmetic = [this](auto& given) {
    if constexpr (requires { given.arithmetic; }) given.arithmetic = arithmetic_;
  };
  std::visit(set_arithmetic, effect);
  if (auto* hue = std::get_if<effect::Hue>(&effect)) hue->arithmetic = hue_arithmetic_;
  change_rasters([&](PassBuilder& raster) { raster.paint(effect, normalized_); });
}

void Planner::drop_boxes(const std::function<bool(const Box&)>& is_unwanted) {
  for (Coordinates& field : coordinates_) std::erase_if(field.boxes, is_unwanted);
}

}  // namespace headrace
