// A video of one frame, whose planes are a file's bytes in a random layout.
#pragma once

#include <array>
#include <vector>

#include "core/video.h"
#include "plan/random.h"

namespace headrace::testing {

class YuvVideo {
 public:
  YuvVideo(Bytes file, uint64_t number) {
    Random random{number};
    video_.size = {1 + random.up_to(40), 1 + random.up_to(200)};
    video_.orientation = 1 + random.up_to(7);
    video_.timeline.times = {0, 1};
    YuvFrame& frame = video_.frame;
    if (random.up_to(7) > 0) {
      frame.bits = 8 + 2 * random.up_to(1) * random.up_to(3);
      frame.subsampling = {1 + random.up_to(1), 1 + random.up_to(1)};
      frame.matrix = {0.2627, 0.0593};
      frame.is_full_range = random.up_to(1) == 0;
    }
    for (size_t n = 0; n < planes_.size(); ++n) {
      const Size size = n == 0 ? video_.size : divide_up(video_.size, frame.subsampling);
      const size_t row_bytes = static_cast<size_t>(size.width) * (frame.bits > 8 ? 2 : 1);
      frame.strides[n] = row_bytes + random.up_to(3);
      // Each ends with its last value, so that a sanitizer sees any read past it.
      planes_[n].resize((size.height - 1) * frame.strides[n] + row_bytes);
      for (size_t at = 0; at < planes_[n].size() && !file.empty(); ++at) {
        planes_[n][at] = file[(at + n) % file.size()];
      }
      frame.planes[n] = planes_[n];
    }
  }
  YuvVideo(const YuvVideo&) = delete;
  YuvVideo& operator=(const YuvVideo&) = delete;

  Input input() const { return &video_; }

 private:
  std::array<std::vector<uint8_t>, 3> planes_;
  CompressedVideo video_;
};

}  // namespace headrace::testing
