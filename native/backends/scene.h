// One sample, planned: what a backend makes of each of its fields.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "codecs/codec.h"
#include "core/sample.h"
#include "plan/bucket_crop.h"
#include "plan/geometry.h"
#include "plan/program.h"
#include "plan/random.h"

namespace headrace {

// What one view makes of an image.
struct Picture {
  Geometry geometry;
  Shape shape;
  const OutputFormat* format;
};

// The plan for one image or mask.
struct Scene {
  std::shared_ptr<const ImageHeader> header;
  int channels = 0;   // that are read of the image
  int reduction = 1;  // see Part
  std::vector<Picture> pictures;
  int64_t most_pixels = 0;  // at any point between the stored image and the pictures
  std::vector<int> frames;  // the stored ones that the pictures have, if not all
  // If set, each of these makes one of the pictures, from pixels of its own.
  std::shared_ptr<const std::vector<Scene>> views;

  Part part(int frame, Rect region) const {
    return {frames.empty() ? frame : frames[frame], region, channels, reduction};
  }
  // The smallest rectangle that holds every picture's region.
  Rect common_region() const {
    Rect common = pictures.front().geometry.region;
    for (const Picture& picture : pictures) common = common.joined(picture.geometry.region);
    return common;
  }
};

// Nothing for a field that stays as it is or a stack that has lost all its instances, a scene to
// render, or moved coordinates.
using PlannedField = std::variant<std::monostate, Scene, FieldResult>;

struct SamplePlan {
  Scene image;
  std::vector<PlannedField> fields;
  BucketCrop bucket_crop;  // of the first view
};

// The plan refers to the program and to the sample's memory. There is none if no codec recognizes
// the image. Throws Declined, FieldDeclined or SampleFailure.
std::optional<SamplePlan> plan_sample(const Codecs& codecs, const Program& program,
                                      const Sample& sample, const SampleKey& key);

}  // namespace headrace
