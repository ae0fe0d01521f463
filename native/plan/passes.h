// Folds what the steps do to one image or mask into as few passes as possible.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "core/image.h"
#include "plan/geometry.h"

namespace headrace {

struct Fill {
  std::vector<double> levels;  // none, one, or one for each channel
  double mask = 0;
};

// Throws SampleFailure if a step doesn't fit the image.
class PassBuilder {
 public:
  // A mask has a name, for errors.
  PassBuilder(const Origin& origin, int channels, std::string_view mask_name = {});

  Size size() const { return size_; }
  int channels() const { return channels_; }

  void crop(Rect rect);
  void flip(bool vertical);
  void resize(Size scaled, Sampling filter);
  // `inner` is where the present image lies in the padded one.
  void pad(Size padded, Rect inner, Sampling border, const Fill& fill);
  void warp(const Transform& to_source, Size size, Sampling filter, const Fill& fill,
            Arithmetic arithmetic);
  void paint(const Effect& effect, bool after_normalize);
  // The largest power of two, up to `most`, at which a draft could stand in for the image.
  int largest_reduction(int most) const;
  // The geometry is for a draft if `reduction` is above 1.
  Geometry finish(int64_t max_pixels, int reduction) &&;

 private:
  Pass& start_pass();
  Pass& open_pass();
  void rescale(Size scaled, Sampling sampling);
  Levels levels_of(const Fill& fill) const;
  ChannelValues floats_of(const Fill& fill) const;

  Size size_;
  int channels_;
  std::string_view mask_name_;
  bool is_mask_;
  bool as_floats_;
  Geometry geometry_;
};

// These three throw SampleFailure. `subject` starts the message.
int checked_side(double side);
void check_pixel_limit(const char* subject, Size size, int64_t max_pixels);
void check_count(const char* subject, size_t given, const char* things, int channels);

}  // namespace headrace
