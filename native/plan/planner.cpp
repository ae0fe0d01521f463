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

Size times(Size size, int factor) {
  const double by = factor;
  return {checked_side(size.height * by), checked_side(size.width * by)};
}

Rect times(Rect rect, int factor) {
  return {rect.top * factor, rect.left * factor, rect.height * factor, rect.width * factor};
}

}  // namespace

void Coordinates::move(const Transform& transform, Size size) {
  constexpr double kRounding = 1e-6;  // a point on the border must stay there when it is resized
  const auto is_within = [](double at, int length) {
    return at >= -kRounding && at <= length + kRounding;
  };
  for (auto& [at, has_left] : keypoints) {
    at = transform(at);
    has_left |= !(is_within(at.x, size.width) && is_within(at.y, size.height));
  }
  if (transform.is_affine() && transform.area() < 0) mirrored = !mirrored;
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

Planner::Planner(const Program& program, const Origin& origin, const SampleKey& key,
                 const Timeline* timeline)
    : program_(program),
      key_(key),
      frame_count_(origin.shape.frames),
      timeline_(timeline),
      image_(origin, channels_for(origin)) {}

int Planner::frame_count() const {
  if (frame_count_ > 0) return frame_count_;
  throw SampleFailure(
      "it is a still image, and a clip needs a video or an array of shape (T, H, W, C); a source "
      "that has both takes the images, unless its extensions= or image= names the videos");
}

int Planner::channels_for(const Origin& origin) const {
  return program_.channels > 0 ? program_.channels : origin.shape.channels;
}

size_t Planner::add_image(const Origin& origin) {
  rasters_.push_back({{origin, channels_for(origin)}});
  return rasters_.size() - 1;
}

size_t Planner::add_mask(const Origin& origin, std::string_view name) {
  rasters_.push_back({{origin, origin.shape.channels, name}});
  return rasters_.size() - 1;
}

size_t Planner::add_coordinates(const Origin& origin, Coordinates added) {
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

// Note [Resolutions]
// A further image shows the same scene as the image, and so must be cropped, padded and warped at
// the same places. If its sides are a whole multiple of the image's, as for super-resolution, those
// places are multiplied too, and it keeps its resolution. Otherwise they lie between its pixels, so
// it first gets the image's size. Resizing gives both the same size.
template <class Change>
void Planner::change_rasters(const Change& change) {
  for (auto& [passes, lost_resolution] : rasters_) {
    const int factor = passes.size().height / size().height;
    const bool is_multiple = passes.size() == size() * Size{factor, factor};
    if (!is_multiple) passes.resize(size(), Sampling::bicubic);
    lost_resolution |= !is_multiple;
    change(passes, is_multiple ? factor : 1);
  }
  change(image_, 1);
}

PassBuilder& Planner::raster(size_t number) {
  if (rasters_[number].lost_resolution) {
    throw SampleFailure(
        "its sides are no whole multiple of the image's, so it can't be cut at the same places: "
        "resize both with a step, or make the smaller of the two the \"image\"");
  }
  return rasters_[number].passes;
}

// Call this once the rasters have their new size.
void Planner::move(const Transform& transform) {
  for (Coordinates& field : coordinates_) field.move(transform, size());
}

void Planner::crop(Rect rect) {
  if (rect.size() == size()) return;
  change_rasters([&](PassBuilder& raster, int factor) { raster.crop(times(rect, factor)); });
  move(Transform::shift(-rect.left, -rect.top));
}

void Planner::flip(bool vertical) {
  image_.flip(vertical);
  for (Raster& raster : rasters_) raster.passes.flip(vertical);
  bucket_crop_.flip(vertical);
  move(flipping(vertical, size()));
}

void Planner::resize(Size scaled, Sampling filter) {
  const Size before = size();
  image_.resize(scaled, filter);
  for (Raster& raster : rasters_) {
    raster.passes.resize(scaled, filter);
    raster.lost_resolution = false;
  }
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
  change_rasters([&](PassBuilder& raster, int factor) {
    raster.pad(times(padded, factor), times(inner, factor), border, fill);
  });
  move(Transform::shift(inner.left, inner.top));
}

void Planner::warp(const Transform& to_source, Size size, Sampling filter, const Fill& fill) {
  change_rasters([&](PassBuilder& raster, int factor) {
    const Size before = raster.size();
    if (std::max(before.height, before.width) >= kLongestWarpedSide ||
        before.area() > kMostWarpedPixels) {
      throw SampleFailure("an image " + before.text() + " is too large to turn: resize it first");
    }
    check_pixel_limit("after the steps, the image would be", times(size, factor),
                      program_.max_pixels);
    const Transform enlarge = Transform::stretch(factor, factor);
    raster.warp(factor == 1 ? to_source : enlarge.inverse().then(to_source).then(enlarge),
                times(size, factor), filter, fill, arithmetic_);
  });
  move(to_source.inverse());
}

void Planner::paint(Effect effect) {
  const auto set_arithmetic = [this](auto& given) {
    if constexpr (requires { given.arithmetic; }) given.arithmetic = arithmetic_;
  };
  std::visit(set_arithmetic, effect);
  if (auto* hue = std::get_if<effect::Hue>(&effect)) hue->arithmetic = hue_arithmetic_;
  if (const auto* erase = std::get_if<effect::Erase>(&effect)) {
    return change_rasters([&](PassBuilder& raster, int factor) {
      effect::Erase own = *erase;
      own.rect = times(own.rect, factor);
      raster.paint(own, normalized_);
    });
  }
  image_.paint(effect, normalized_);
  for (Raster& raster : rasters_) raster.passes.paint(effect, normalized_);
}

void Planner::drop_boxes(const std::function<bool(const Box&)>& is_unwanted) {
  for (Coordinates& field : coordinates_) std::erase_if(field.boxes, is_unwanted);
}

}  // namespace headrace
