// A kernel for each effect. Their arithmetic follows torchvision's for uint8 tensors, or Pillow's.
#pragma once

#include <cstdint>
#include <utility>

#include "core/memory.h"
#include "kernels/planes.h"
#include "plan/effects.h"

namespace headrace::HEADRACE_ISA {

// The image that effects change, and their scratch memory.
struct Canvas {
  Planes image;
  Planes next;
  Scratch<float> floats;
  Scratch<uint32_t> words;

  // A kernel that can't work in place writes to start_next()'s image, and then calls move_on().
  Planes& start_next(Size size, int channels) {
    next.reshape(size, channels);
    return next;
  }
  void move_on() { std::swap(image, next); }
};

// kernels/tone.cpp
void apply(const effect::Brightness& brightness, Canvas& canvas);
void apply(const effect::Contrast& contrast, Canvas& canvas);
void apply(const effect::Saturation& saturation, Canvas& canvas);
void apply(const effect::Hue& hue, Canvas& canvas);
void apply(const effect::Grey& grey, Canvas& canvas);
void apply(const effect::Solarize& solarize, Canvas& canvas);
void apply(const effect::SolarizeAdd& add, Canvas& canvas);
void apply(const effect::Posterize& posterize, Canvas& canvas);
void apply(const effect::Autocontrast& autocontrast, Canvas& canvas);
void apply(const effect::Equalize& equalize, Canvas& canvas);
// kernels/blur.cpp
void apply(const effect::Sharpness& sharpness, Canvas& canvas);
void apply(const effect::Blur& blur, Canvas& canvas);
void apply(const effect::BoxBlur& blur, Canvas& canvas);
// kernels/erase.cpp. erased_values() gives one line of the rectangle as normalized values.
void apply(const effect::Erase& erase, Canvas& canvas);
void erased_values(const effect::Erase& erase, int channel, int y, float* values);
// kernels/warp.cpp
void apply(const effect::Warp& warp, Canvas& canvas);
// kernels/pillow_warp.cpp
void apply(const effect::PillowWarp& warp, Canvas& canvas);

}  // namespace headrace::HEADRACE_ISA
