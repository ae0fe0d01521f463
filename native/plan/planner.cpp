#include "plan/planner.h"

#include <algorithm>
#include <string>
#include <utility>

#include "core/errors.h"

namespace headrace {
namespace {

// Leaves room to add two sides, or a side and a vector, in an int.
constexpr double kLongestSide = 1 << 29;
// A warp's positions are floats, and its offsets ints.
constexpr int kLongestWarpedSide = 1 << 22;
constexpr int64_t kMostWarpedPixels = 2'000'000'000;

Axis whole(int length) { return {{0, length}, length, 0, {0, length}}; }

}  // namespace

Planner::Planner(const Program& program, const Origin& origin, const SampleKey& key,
                 std::vector<Box> boxes)
    : program_(program),
      key_(key),
      size_(origin.shape.size),
      channels_(program.channels > 0 ? program.channels : origin.shape.channels),
      boxes_(std::move(boxes)) {
  checked_side(std::max(size_.height, size_.width));
  // Each orientation is a transposition or none, then flips.
  const int orientation = origin.orientation;
  geometry_.transposed = orientation >= 5;
  geometry_.transposed ? move({{0, 1}, {1, 0}, {}}, {size_.width, size_.height}) : move({}, size_);
  start_pass();
  if (orientation % 4 == 2 || orientation % 4 == 3) flip(false);
  if (orientation % 4 == 3 || orientation % 4 == 0) flip(true);
}

void Planner::run(std::span<const Step> steps) {
  for (const Step& step : steps) {
    Random random = key_.random_values(step.random_step);
    step.rule(*this, random);
  }
}

// Works back from the output, so that each pass makes only what the next one reads.
Geometry Planner::finish() && {
  Rect needed{0, 0, size_.height, size_.width};
  for (auto pass = geometry_.passes.rbegin(); pass != geometry_.passes.rend(); ++pass) {
    pass->wanted = needed;
    if (pass->effects.empty()) {
      pass->vertical.kept.keep(needed.top, needed.height);
      pass->horizontal.kept.keep(needed.left, needed.width);
      pass->wanted = {0, 0, needed.height, needed.width};
    }
    check_pixel_limit("after the steps, the image would be", pass->size(), program_.max_pixels);
    const Span rows = reach(pass->vertical, pass->sampling);
    const Span columns = reach(pass->horizontal, pass->sampling);
    pass->vertical.source.start -= rows.start;
    pass->horizontal.source.start -= columns.start;
    needed = {rows.start, columns.start, rows.length, columns.length};
  }
  geometry_.region = geometry_.transposed ? needed.transposed() : needed;
  return std::move(geometry_);
}

void Planner::crop(Rect rect) {
  Pass& pass = open_pass();
  pass.vertical.kept.keep(rect.top, rect.height);
  pass.horizontal.kept.keep(rect.left, rect.width);
  move(Transform::shift(-rect.left, -rect.top), rect.size());
}

void Planner::flip(bool vertical) {
  Span& kept = (vertical ? open_pass().vertical : open_pass().horizontal).kept;
  kept.backwards = !kept.backwards;
  move(vertical ? Transform::stretch(1, -1).then(Transform::shift(0, size_.height))
                : Transform::stretch(-1, 1).then(Transform::shift(size_.width, 0)),
       size_);
}

void Planner::resize(Size scaled, Sampling filter) {
  if (program_.for_masks) filter = Sampling::nearest;
  const Size before = size_;
  // Bicubic values overshoot and are clipped between the two directions, so their order shows.
  // A pass goes across first; so does Pillow 13, unless far more rows than columns are lost.
  const int lost_rows = before.height - scaled.height;
  if (filter == Sampling::bicubic && lost_rows > std::max(2 * (before.width - scaled.width), 0)) {
    rescale({scaled.height, before.width}, filter);
  }
  if (scaled != size_) rescale(scaled, filter);
  move(Transform::stretch(static_cast<double>(scaled.width) / before.width,
                          static_cast<double>(scaled.height) / before.height),
       scaled);
}

void Planner::pad(std::array<int, 4> sides, Sampling border, const Fill& fill) {
  const auto cut = [&](int side) { return std::max(-sides[side], 0); };
  const auto add = [&](int side) -> double { return std::max(sides[side], 0); };
  const Rect inner{cut(1), cut(0), size_.height - cut(1) - cut(3), size_.width - cut(0) - cut(2)};
  if (inner.height <= 0 || inner.width <= 0) {
    throw SampleFailure("negative padding leaves nothing of an image " + size_.text());
  }
  crop(inner);
  const Size padded{checked_side(add(1) + inner.height + add(3)),
                    checked_side(add(0) + inner.width + add(2))};
  if (padded == size_) return;
  rescale(padded, border);
  Pass& pass = geometry_.passes.back();
  pass.vertical.border = std::max(sides[1], 0);
  pass.horizontal.border = std::max(sides[0], 0);
  pass.fill = levels_of(fill);
  move(Transform::shift(add(0), add(1)), padded);
}

void Planner::warp(const Transform& to_source, Size size, Sampling filter, const Fill& fill) {
  check_pixel_limit("after the steps, the image would be", size, program_.max_pixels);
  if (std::max(size_.height, size_.width) >= kLongestWarpedSide ||
      size_.area() > kMostWarpedPixels) {
    throw SampleFailure("an image " + size_.text() + " is too large to turn: resize it first");
  }
  effect::Warp warp{to_source, size, filter == Sampling::bilinear && !program_.for_masks, {}};
  if (program_.for_masks || !fill.levels.empty()) warp.fill = levels_of(fill);
  geometry_.passes.back().effects.emplace_back(warp);
  move(to_source.inverse(), size);
}

void Planner::paint(const Effect& effect) {
  if (program_.for_masks) return;
  if (normalized_) {
    geometry_.erasures.push_back(std::get<effect::Erase>(effect));  // Python allows no other
  } else {
    geometry_.passes.back().effects.push_back(effect);
  }
}

Pass& Planner::start_pass() {
  Pass& pass = geometry_.passes.emplace_back();
  pass.vertical = whole(size_.height);
  pass.horizontal = whole(size_.width);
  return pass;
}

// The pass into which a crop or a flip can be folded.
Pass& Planner::open_pass() {
  return geometry_.passes.back().effects.empty() ? geometry_.passes.back() : start_pass();
}

// What was kept so far becomes the source of a resize or padding.
void Planner::rescale(Size scaled, Sampling sampling) {
  Pass& pass = open_pass().sampling == Sampling::copy ? open_pass() : start_pass();
  pass.sampling = sampling;
  pass.vertical = {pass.vertical.kept, scaled.height, 0, {0, scaled.height}};
  pass.horizontal = {pass.horizontal.kept, scaled.width, 0, {0, scaled.width}};
  size_ = scaled;
}

// Each box becomes the one around its moved corners, clipped to the new image.
void Planner::move(const Transform& transform, Size size) {
  size_ = size;
  moved_ = moved_.then(transform);
  const auto bounds = [](std::initializer_list<double> values, double length) {
    const auto [low, high] = std::minmax(values);
    return std::pair(std::clamp(low, 0.0, length), std::clamp(high, 0.0, length));
  };
  for (Box& box : boxes_) {
    const Point a = transform(box.low);
    const Point b = transform({box.high.x, box.low.y});
    const Point c = transform({box.low.x, box.high.y});
    const Point d = transform(box.high);
    std::tie(box.low.x, box.high.x) = bounds({a.x, b.x, c.x, d.x}, size.width);
    std::tie(box.low.y, box.high.y) = bounds({a.y, b.y, c.y, d.y}, size.height);
  }
}

Levels Planner::levels_of(const Fill& fill) const {
  Levels levels{};
  if (program_.for_masks) {
    const int bits = 8 * channels_;  // only masks of 32 bits have a sign
    if (bits < 32 && (fill.mask < 0 || fill.mask >= 1 << bits)) {
      throw SampleFailure("the fill " + std::to_string(fill.mask) + " does not fit a mask of " +
                          std::to_string(bits) + " bits");
    }
    for (int c = 0; c < channels_; ++c) levels[c] = static_cast<uint8_t>(fill.mask >> 8 * c);
  } else if (!fill.levels.empty()) {
    check_count("fill", fill.levels.size(), "values", channels_);
    for (size_t c = 0; c < levels.size(); ++c) {
      levels[c] = static_cast<uint8_t>(fill.levels[c % fill.levels.size()]);
    }
  }
  return levels;
}

int checked_side(double side) {
  if (side > kLongestSide) throw SampleFailure("the steps would make a side over 2^29 pixels long");
  return static_cast<int>(side);
}

void check_pixel_limit(const char* subject, Size size, int64_t max_pixels) {
  if (size.area() <= max_pixels) return;
  throw SampleFailure(std::string(subject) + " " + std::to_string(size.width) + " x " +
                      std::to_string(size.height) + " = " + std::to_string(size.area()) +
                      " pixels, over the limit of " + std::to_string(max_pixels) +
                      " pixels: raise max_pixels in Decode() or decode() if that is intended");
}

void check_count(const char* subject, size_t given, const char* things, int channels) {
  if (given <= 1 || given == static_cast<size_t>(channels)) return;
  throw SampleFailure(std::string(subject) + " has " + std::to_string(given) + " " + things +
                      ", but the image's channels number " + std::to_string(channels));
}

}  // namespace headrace
