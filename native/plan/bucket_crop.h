// Where the crop of Buckets lies in the resized image, which a batch has as "crop_top_left".
#pragma once

#include "core/image.h"

namespace headrace {

// A flip after the crop mirrors its position, so the result is as if the flip had come first.
class BucketCrop {
 public:
  BucketCrop() = default;
  BucketCrop(Size resized, Rect kept) : resized_(resized), kept_(kept) {}

  void flip(bool vertical) {
    bool& flipped = vertical ? upside_down_ : mirrored_;
    flipped = !flipped;
  }

  // Adds what a later program has done, after a Map.
  void append(const BucketCrop& later) {
    if (later.resized_.area() > 0) {
      *this = later;
    } else {
      if (later.upside_down_) flip(true);
      if (later.mirrored_) flip(false);
    }
  }

  int top() const { return upside_down_ ? resized_.height - kept_.bottom() : kept_.top; }
  int left() const { return mirrored_ ? resized_.width - kept_.right() : kept_.left; }

 private:
  Size resized_;  // empty before the crop
  Rect kept_;
  bool upside_down_ = false;
  bool mirrored_ = false;
};

}  // namespace headrace
