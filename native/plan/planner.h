// Folds what the steps do to one sample into as few passes as can be, and moves its boxes along.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "core/image.h"
#include "plan/geometry.h"
#include "plan/program.h"
#include "plan/random.h"

namespace headrace {

// An image as it is stored.
struct Origin {
  Shape shape;
  int orientation = 1;  // EXIF's, from 1 to 8
};

struct Fill {
  std::vector<double> levels;  // none, one, or one for each channel
  int64_t mask = 0;
};

struct Box {
  Point low;
  Point high;
  int64_t number = 0;
};

// Throws SampleFailure if a step doesn't fit the image.
class Planner {
 public:
  Planner(const Program& program, const Origin& origin, const SampleKey& key,
          std::vector<Box> boxes = {});

  void run(std::span<const Step> steps);
  Geometry finish() &&;

  // The rest is for steps.
  Size size() const { return size_; }
  int channels() const { return channels_; }
  bool is_mask() const { return program_.for_masks; }
  std::vector<Box>& boxes() { return boxes_; }
  // From the stored image to the present one.
  const Transform& moved() const { return moved_; }

  void crop(Rect rect);
  void flip(bool vertical);
  void resize(Size scaled, Sampling filter);
  // The sides are left, top, right and bottom. A negative one crops.
  void pad(std::array<int, 4> sides, Sampling border, const Fill& fill);
  void warp(const Transform& to_source, Size size, Sampling filter, const Fill& fill);
  // For an effect that moves nothing, and so leaves masks and boxes alone.
  void paint(const Effect& effect);
  void normalize() { normalized_ = true; }
  bool normalized() const { return normalized_; }

 private:
  Pass& start_pass();
  Pass& open_pass();
  void rescale(Size scaled, Sampling sampling);
  void move(const Transform& transform, Size size);
  Levels levels_of(const Fill& fill) const;

  const Program& program_;
  SampleKey key_;
  Size size_;
  int channels_;
  bool normalized_ = false;
  Geometry geometry_;
  std::vector<Box> boxes_;
  Transform moved_;
};

// These three throw SampleFailure. `subject` starts the message.
int checked_side(double side);
void check_pixel_limit(const char* subject, Size size, int64_t max_pixels);
void check_count(const char* subject, size_t given, const char* things, int channels);

}  // namespace headrace
