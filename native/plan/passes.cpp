#include "plan/passes.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <sstream>
#include <string>
#include <utility>

#include "core/errors.h"

namespace headrace {
namespace {

// Leaves room to add two sides, or a side and a vector, in an int.
constexpr double kLongestSide = 1 << 29;

Axis whole(int length) { return {{0, length}, length, 0, {0, length}}; }

}  // namespace

PassBuilder::PassBuilder(const Origin& origin, int channels, std::string_view mask_name)
    : size_(origin.upright().shape.size),
      channels_(channels),
      mask_name_(mask_name),
      is_mask_(!mask_name.empty()),
      as_floats_(origin.as_floats) {
  checked_side(std::max(size_.height, size_.width));
  geometry_.channels = channels;
  geometry_.transposed = origin.transposes();
  start_pass();
  for (const bool vertical : {false, true}) {
    if (origin.flips(vertical)) flip(vertical);
  }
}

// A draft must be filtered before anything else is done to it, and be at least halved by that.
int PassBuilder::largest_reduction(int most) const {
  const Pass& first = geometry_.passes.front();
  if (as_floats_ || !is_filter(first.sampling)) return 1;
  const int scale = std::min(first.vertical.source.length / first.vertical.scaled,
                             first.horizontal.source.length / first.horizontal.scaled);
  return static_cast<int>(std::bit_floor<unsigned>(std::clamp(scale / 2, 1, most)));
}

// Works back from the output, so that each pass makes only what the next one reads.
Geometry PassBuilder::finish(int64_t max_pixels, int reduction) && {
  if (Pass& first = geometry_.passes.front(); reduction > 1) {
    first.vertical = reduced(first.vertical, reduction);
    first.horizontal = reduced(first.horizontal, reduction);
  }
  Rect needed{0, 0, size_.height, size_.width};
  for (auto pass = geometry_.passes.rbegin(); pass != geometry_.passes.rend(); ++pass) {
    pass->wanted = needed;
    if (pass->effects.empty()) {
      pass->vertical.kept.keep(needed.top, needed.height);
      pass->horizontal.kept.keep(needed.left, needed.width);
      pass->wanted = {0, 0, needed.height, needed.width};
    }
    check_pixel_limit("after the steps, the image would be", pass->size(), max_pixels);
    const Span rows = reach(pass->vertical, pass->sampling);
    const Span columns = reach(pass->horizontal, pass->sampling);
    pass->vertical.source.start -= rows.start;
    pass->horizontal.source.start -= columns.start;
    needed = {rows.start, columns.start, rows.length, columns.length};
  }
  geometry_.region = geometry_.transposed ? needed.transposed() : needed;
  return std::move(geometry_);
}

void PassBuilder::crop(Rect rect) {
  Pass& pass = open_pass();
  pass.vertical.kept.keep(rect.top, rect.height);
  pass.horizontal.kept.keep(rect.left, rect.width);
  size_ = rect.size();
}

void PassBuilder::flip(bool vertical) {
  Span& kept = (vertical ? open_pass().vertical : open_pass().horizontal).kept;
  kept.backwards = !kept.backwards;
}

void PassBuilder::resize(Size scaled, Sampling filter) {
  if (is_mask_) filter = Sampling::nearest;
  // Values that overshoot are clipped between the two directions, so their order shows.
  // A pass filters horizontally first. So does Pillow 13, unless it loses far more rows than
  // columns.
  const int lost_rows = size_.height - scaled.height;
  if (overshoots(filter) && lost_rows > std::max(2 * (size_.width - scaled.width), 0)) {
    rescale({scaled.height, size_.width}, filter);
  }
  if (scaled != size_) rescale(scaled, filter);
}

void PassBuilder::pad(Size padded, Rect inner, Sampling border, const Fill& fill) {
  rescale(padded, border);
  Pass& pass = geometry_.passes.back();
  pass.vertical.border = inner.top;
  pass.horizontal.border = inner.left;
  pass.fill = levels_of(fill);
  pass.float_fill = floats_of(fill);
}

void PassBuilder::warp(const Transform& to_source, Size size, Sampling filter, const Fill& fill,
                       Arithmetic arithmetic) {
  if (is_mask_) filter = Sampling::nearest;
  std::vector<Effect>& effects = geometry_.passes.back().effects;
  // torchvision has no bicubic warp for tensors.
  if (arithmetic == Arithmetic::pillow || filter == Sampling::bicubic) {
    effects.emplace_back(
        effect::PillowWarp{to_source, size, filter, levels_of(fill), floats_of(fill)});
  } else {
    effect::Warp warp{to_source, size, filter == Sampling::bilinear, {}, floats_of(fill)};
    if (is_mask_ || !fill.levels.empty()) warp.fill = levels_of(fill);
    effects.emplace_back(warp);
  }
  size_ = size;
}

void PassBuilder::paint(const Effect& effect, bool after_normalize) {
  if (is_mask_) return;
  if (after_normalize) {
    geometry_.erasures.push_back(std::get<effect::Erase>(effect));  // Python allows no other
  } else {
    geometry_.passes.back().effects.push_back(effect);
  }
  const auto* grey = std::get_if<effect::Grey>(&effect);
  if (grey != nullptr && grey->channels > 0) channels_ = grey->channels;
}

Pass& PassBuilder::start_pass() {
  Pass& pass = geometry_.passes.emplace_back();
  pass.vertical = whole(size_.height);
  pass.horizontal = whole(size_.width);
  return pass;
}

// The pass into which a crop or a flip can be folded.
Pass& PassBuilder::open_pass() {
  return geometry_.passes.back().effects.empty() ? geometry_.passes.back() : start_pass();
}

// What was kept so far becomes the source of a resize or padding.
void PassBuilder::rescale(Size scaled, Sampling sampling) {
  Pass& pass = open_pass().sampling == Sampling::copy ? open_pass() : start_pass();
  pass.sampling = sampling;
  pass.vertical = {pass.vertical.kept, scaled.height, 0, {0, scaled.height}};
  pass.horizontal = {pass.horizontal.kept, scaled.width, 0, {0, scaled.width}};
  size_ = scaled;
}

Levels PassBuilder::levels_of(const Fill& fill) const {
  Levels levels{};
  if (as_floats_) return levels;
  if (is_mask_) {
    const int bits = 8 * channels_;
    const double least = bits < 32 ? 0 : INT32_MIN;  // only masks of 32 bits have a sign
    const double whole = std::trunc(fill.mask);
    if (std::isnan(whole) || whole < least || whole >= least + std::ldexp(1, bits)) {
      std::ostringstream message;
      message.precision(15);
      message << "its " << mask_name_ << ": the fill " << fill.mask << " does not fit a mask of "
              << bits << " bits";
      throw SampleFailure(message.str());
    }
    const auto value = static_cast<int64_t>(whole);
    for (int c = 0; c < channels_; ++c) levels[c] = static_cast<uint8_t>(value >> 8 * c);
  } else if (!fill.levels.empty()) {
    check_count("fill", fill.levels.size(), "values", channels_);
    for (size_t c = 0; c < levels.size(); ++c) {
      levels[c] = static_cast<uint8_t>(fill.levels[c % fill.levels.size()]);
    }
  }
  return levels;
}

ChannelValues PassBuilder::floats_of(const Fill& fill) const {
  if (!as_floats_) return {};
  if (is_mask_) return {{static_cast<float>(fill.mask)}};
  check_count("fill", fill.levels.size(), "values", channels_);
  return {{fill.levels.begin(), fill.levels.end()}};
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
