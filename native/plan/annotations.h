// Checks a sample's fields against its image. The functions throw SampleFailure.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "core/sample.h"
#include "plan/planner.h"

namespace headrace {

// A photo with an EXIF orientation may have been annotated as it is stored, or as viewers show it.
// These give the image that fields were drawn on. The first gives none if that can't be told.
// `own` is the origin of a field's pixels, if it has any.
std::optional<Origin> annotated_image(const Origin& origin, Annotations given,
                                      std::span<const Field> fields, std::span<const Origin> owns);
Origin annotated_image(const Origin& origin, const std::optional<Origin>& usual, const Field& field,
                       const Origin& own);

// Converts a field's boxes to corners, in pixels.
std::vector<Box> read_boxes(const Field& field, Size image);
std::vector<Keypoint> read_keypoints(const Field& field, Size image);

}  // namespace headrace
