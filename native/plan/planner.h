// Runs the steps once for a sample, so that all its fields get the same random values.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <span>
#include <utility>
#include <vector>

#include "core/image.h"
#include "core/video.h"
#include "plan/bucket_crop.h"
#include "plan/passes.h"
#include "plan/program.h"
#include "plan/random.h"

namespace headrace {

struct Box {
  Point low;
  Point high;
  int64_t number = 0;
};

struct Keypoint {
  Point at;
  bool has_left = false;  // the image, after any step so far
};

// A field of boxes or keypoints.
struct Coordinates {
  std::vector<Box> boxes;
  std::vector<Keypoint> keypoints;
  bool mirrored = false;

  // Each box becomes the one around its moved corners, clipped to the new image.
  void move(const Transform& transform, Size size);
};

// Throws SampleFailure if a step doesn't fit the image.
class Planner {
 public:
  Planner(const Program& program, const Origin& origin, const SampleKey& key,
          const Timeline* timeline = nullptr);

  // These add a field before run(), and return its number. `origin` is what it was drawn on.
  // A further image may have another resolution. See Note [Resolutions].
  size_t add_image(const Origin& origin);
  size_t add_mask(const Origin& origin, std::string_view name);
  size_t add_coordinates(const Origin& origin, Coordinates added);
  void run(std::span<const Step> steps);
  PassBuilder& image() { return image_; }
  PassBuilder& raster(size_t number);
  const Coordinates& coordinates(size_t number) const { return coordinates_[number]; }
  // Empty unless a step has picked some.
  const std::vector<int>& frames() const { return frames_; }

  // The remaining methods are for the steps' rules to call.
  Size size() const { return image_.size(); }
  int channels() const { return image_.channels(); }
  int frame_count() const;  // a still image fails
  const Timeline* timeline() const { return timeline_; }
  void pick_frames(std::vector<int> frames) { frames_ = std::move(frames); }
  void crop(Rect rect);
  void flip(bool vertical);
  void resize(Size scaled, Sampling filter);
  // The sides are left, top, right and bottom. A negative one crops.
  void pad(std::array<int, 4> sides, Sampling border, const Fill& fill);
  void warp(const Transform& to_source, Size size, Sampling filter, const Fill& fill);
  // For an effect that moves nothing, and so leaves masks and boxes alone.
  void paint(Effect effect);
  std::span<Coordinates> all_coordinates() { return coordinates_; }
  void drop_boxes(const std::function<bool(const Box&)>& is_unwanted);
  void normalize() { normalized_ = true; }
  bool normalized() const { return normalized_; }
  // The effects and warps that `work` asks for get Pillow's arithmetic, and `with_hue` a hue too.
  template <class Work>
  void as_pillow(const Work& work, bool with_hue = true) {
    const Arithmetic before = std::exchange(arithmetic_, Arithmetic::pillow);
    const Arithmetic hue_before =
        std::exchange(hue_arithmetic_, with_hue ? Arithmetic::pillow : Arithmetic::tensor);
    work();
    arithmetic_ = before;
    hue_arithmetic_ = hue_before;
  }
  Arithmetic arithmetic() const { return arithmetic_; }
  size_t bucket() const { return key_.bucket; }
  BucketCrop& bucket_crop() { return bucket_crop_; }

 private:
  // A mask or a further image.
  struct Raster {
    PassBuilder passes;
    bool lost_resolution = false;  // no step has asked for the size that it was given
  };

  // Calls `change(passes, factor)` for each, with how many times its sides are the image's.
  template <class Change>
  void change_rasters(const Change& change);
  void move(const Transform& transform);
  int channels_for(const Origin& origin) const;

  const Program& program_;
  SampleKey key_;
  int frame_count_;
  const Timeline* timeline_;
  std::vector<int> frames_;
  BucketCrop bucket_crop_;
  bool normalized_ = false;
  Arithmetic arithmetic_ = Arithmetic::tensor;
  Arithmetic hue_arithmetic_ = Arithmetic::tensor;
  PassBuilder image_;
  std::vector<Raster> rasters_;
  std::vector<Coordinates> coordinates_;
};

}  // namespace headrace
