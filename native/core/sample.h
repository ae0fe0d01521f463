// A sample as native code sees it: an image, and named fields that follow the image's geometry.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/image.h"
#include "core/memory.h"

namespace headrace {

enum class FieldKind : uint8_t { image, mask, boxes, keypoints };
enum class BoxFormat : uint8_t { xyxy, xywh, cxcywh };

struct Field {
  std::string name;  // as an error message quotes it
  FieldKind kind = FieldKind::mask;
  std::optional<Size> canvas;  // the size of the image that it was made for, if it says
  bool only_if_rotated = false;
  bool drawn_upright = false;  // its format says so, whatever the photo's EXIF orientation
  bool is_stack = false;       // beside a still image, its frames are the masks of instances
  bool joins_batch = false;    // an image that is stacked with those of the other samples

  // For an image or a mask. A mask's "channels" are the bytes of its values, the lowest first.
  Input pixels;
  std::string unread_path;  // of the file that has them, until it is read
  std::shared_ptr<const void> owner;

  std::vector<double> numbers;      // four for each box, or two for each keypoint
  std::optional<BoxFormat> format;  // if none was given, xyxy is assumed and checked
  bool relative = false;
  bool integers = false;
};

// Values that no step changes, such as labels, are not here: see containers/sample_index.h.
struct Sample {
  Input image;
  std::vector<Field> fields;
};

// What the steps made of one field.
struct FieldResult {
  Shape shape;
  std::shared_ptr<Memory> memory;
  Bytes pixels;  // within that
  std::vector<float> numbers;
  std::vector<int64_t> kept;  // the boxes that are left, or the keypoints that never left the image
  bool mirrored = false;
};

struct SampleResult {
  Origin origin;
  FieldResult image;  // it has pixels only before a Map; the last program writes into the batch
  std::vector<std::optional<FieldResult>> fields;
};

}  // namespace headrace
