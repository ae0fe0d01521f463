// A compressed video as native code sees it. Python decodes it, and shows one frame at a time.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "core/image.h"

namespace headrace {

// FFmpeg's name for the container of a file that starts like this, or nothing if it is no video.
constexpr size_t kVideoSignatureBytes = 12;
std::string_view video_container(Bytes head);

// A file of up to this many bytes is read whole, so that it can be read ahead like any sample.
constexpr uint64_t kLongVideo = uint64_t{8} << 20;

struct Timeline {
  std::vector<double> times;   // in seconds: when each frame is shown, and then when the last ends
  std::vector<int> keyframes;  // in rising order
};

// The weights of red and blue in luma. Without them, the planes are green, blue and red.
struct ColourMatrix {
  double red = 0;
  double blue = 0;
};

struct YuvFrame {
  static constexpr int kMostBits = 14;

  std::array<Bytes, 3> planes;
  std::array<size_t, 3> strides{};  // in bytes
  int bits = 8;                     // above 8, a value takes two bytes
  Size subsampling{1, 1};           // the pixels that share a chroma value: 1 or 2 each way
  ColourMatrix matrix;
  bool is_full_range = false;
};

struct CompressedVideo {
  Size size;
  int orientation = 1;  // as EXIF would give its rotation
  Timeline timeline;
  YuvFrame frame;  // the one that is being rendered
};

}  // namespace headrace
