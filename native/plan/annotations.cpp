#include "plan/annotations.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <string>

#include "core/errors.h"

namespace headrace {
namespace {

using Numbers = std::span<const double, 4>;

constexpr double kMostRelative = 1.5;  // a box from 0 to 1 may overhang its image
constexpr double kLeastPixels = 4;     // but not by so much
constexpr std::array kFormats = {"(left, top, right, bottom)", "(left, top, width, height)",
                                 "(centre's x, centre's y, width, height)"};

// Both text_of() overloads format as Python does, for error messages.
std::string text_of(Size size, int frames = 0) {
  return "(" + (frames > 0 ? std::to_string(frames) + ", " : "") + std::to_string(size.height) +
         ", " + std::to_string(size.width) + ")";
}

std::string text_of(Numbers box) {
  std::string text;
  for (const double number : box) {
    std::array<char, 400> digits{};
    char* end = std::to_chars(digits.begin(), digits.end(), number, std::chars_format::fixed).ptr;
    text += (text.empty() ? "[" : ", ") + std::string(digits.data(), end);
    if (std::isfinite(number) && number == std::floor(number)) text += ".0";
  }
  return text + "]";
}

// Either size may have been rounded from the other's multiple.
bool have_same_proportions(Size one, Size other) {
  return std::abs(int64_t{one.height} * other.width - int64_t{one.width} * other.height) <=
         std::max({one.height, one.width, other.height, other.width});
}

// The image that a field was drawn on. Its size tells only if the orientation swaps unequal sides.
std::optional<Origin> told_by_size(const Origin& origin, const Field& field, const Origin& own) {
  if (own.orientation != 1) return std::nullopt;
  const bool has_pixels = field.kind == FieldKind::mask || field.kind == FieldKind::image;
  const auto size = has_pixels ? own.shape.size : field.canvas;
  const Size stored = origin.shape.size;
  const Size upright = origin.upright().shape.size;
  const bool may_be_scaled = field.kind == FieldKind::image && size != stored && size != upright;
  const auto fits = [&](Size image) {
    return may_be_scaled ? have_same_proportions(own.shape.size, image) : size == image;
  };
  if (fits(stored) == fits(upright)) return std::nullopt;
  return fits(stored) ? origin : origin.upright();
}

void check_size(const Field& field, const Shape& own, const Shape& image) {
  if (field.canvas && field.canvas != image.size) {
    throw SampleFailure("it is for an image of size " + text_of(*field.canvas) +
                        ", but the image's is " + text_of(image.size));
  }
  if (field.kind == FieldKind::image && !have_same_proportions(own.size, image.size)) {
    throw SampleFailure("its size is " + text_of(own.size) +
                        ", which is not in proportion to the " + "image's " + text_of(image.size));
  }
  // A mask that has a canvas is torchvision's, which may be a stack of any height.
  if (field.kind != FieldKind::mask || field.canvas) return;
  const bool is_stack = own.frames > 0 && image.frames == 0;
  const bool frames_fit = is_stack ? field.is_stack : own.frames == 0 || own.frames == image.frames;
  if (own.size == image.size && frames_fit) return;
  throw SampleFailure("its shape is " + text_of(own.size, own.frames) + ", but the image's is " +
                      text_of(image.size, image.frames) +
                      (is_stack && !frames_fit ? ": call a stack of instances \"masks\", or name "
                                                 "their boxes in Decode too"
                                               : ""));
}

bool look_relative(std::span<const double> numbers) {
  double largest = 0;
  for (; !numbers.empty(); numbers = numbers.subspan(4)) {
    const Numbers box = numbers.first<4>();
    // A row of zeros, or of -1, only pads the list.
    if (std::ranges::count(box, std::nearbyint(box[0])) == 4) continue;
    largest = std::max(largest, std::ranges::max(box));
  }
  return largest > 0 && largest <= kMostRelative;
}

}  // namespace

std::optional<Origin> annotated_image(const Origin& origin, Annotations given,
                                      std::span<const Field> fields, std::span<const Origin> owns) {
  if (origin.orientation == 1 || given == Annotations::stored) return origin;
  if (given == Annotations::upright) return origin.upright();
  for (size_t n = 0; n < fields.size(); ++n) {
    if (const auto told = told_by_size(origin, fields[n], owns[n])) return told;
  }
  return std::nullopt;
}

Origin annotated_image(const Origin& origin, const std::optional<Origin>& usual, const Field& field,
                       const Origin& own) {
  if (own.orientation != 1) {  // a further image, which says itself how it is turned
    check_size(field, own.upright().shape, origin.upright().shape);
    return own;
  }
  std::optional<Origin> told = told_by_size(origin, field, own);
  if (!told) told = field.drawn_upright ? origin.upright() : usual;
  check_size(field, own.shape, told.value_or(origin).shape);
  const bool has_numbers = field.kind == FieldKind::boxes || field.kind == FieldKind::keypoints;
  if (told || (has_numbers && field.numbers.empty())) return told.value_or(origin);
  throw SampleFailure("the photo has EXIF orientation " + std::to_string(origin.orientation) +
                      ", and this may have been drawn on it either way: pass "
                      "Decode(annotations=\"upright\") if it was drawn as viewers show the photo, "
                      "or annotations=\"stored\" if on its pixels as they are stored");
}

std::vector<Box> read_boxes(const Field& field, Size image) {
  const std::span<const double> numbers = field.numbers;
  if (!field.format && !field.integers && image.area() > 1 && look_relative(numbers)) {
    throw SampleFailure(
        "the box " + text_of(numbers.first<4>()) +
        " looks like fractions of the image: say which it is with "
        "Decode(box_format=...), such as \"relative_xyxy\", or \"xyxy\" for pixels");
  }
  if (field.relative && !numbers.empty() && std::ranges::max(numbers) > kLeastPixels) {
    const size_t box = (std::ranges::max_element(numbers) - numbers.begin()) / 4;
    throw SampleFailure("the box " + text_of(numbers.subspan(4 * box).first<4>()) +
                        " looks like pixels, but its format is one of fractions of the image");
  }
  const BoxFormat format = field.format.value_or(BoxFormat::xyxy);
  const Transform to_pixels =
      field.relative ? Transform::stretch(image.width, image.height) : Transform{};
  std::vector<Box> boxes(numbers.size() / 4);
  for (size_t n = 0; n < boxes.size(); ++n) {
    const Numbers given = numbers.subspan(4 * n).first<4>();
    Point low{given[0], given[1]};
    Point high{given[2], given[3]};
    if (format == BoxFormat::cxcywh) low = {low.x - high.x / 2, low.y - high.y / 2};
    if (format != BoxFormat::xyxy) high = {low.x + high.x, low.y + high.y};
    if (!std::isfinite(low.x + low.y + high.x + high.y) || low.x > high.x || low.y > high.y) {
      throw SampleFailure("the box " + text_of(given) + " is not " +
                          kFormats[static_cast<size_t>(format)] +
                          (field.format ? ""
                                        : ": for another format, pass Decode(box_format=...), such "
                                          "as \"xywh\" for COCO's"));
    }
    boxes[n] = {to_pixels(low), to_pixels(high), static_cast<int64_t>(n)};
  }
  return boxes;
}

std::vector<Keypoint> read_keypoints(const Field& field, Size image) {
  const Transform to_pixels =
      field.relative ? Transform::stretch(image.width, image.height) : Transform{};
  std::vector<Keypoint> keypoints(field.numbers.size() / 2);
  for (size_t n = 0; n < keypoints.size(); ++n) {
    keypoints[n].at = to_pixels({field.numbers[2 * n], field.numbers[2 * n + 1]});
  }
  return keypoints;
}

}  // namespace headrace
