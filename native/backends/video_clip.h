// A clip of a compressed video in the making.
//
// Python decodes its frames, and has each rendered at once, as levels. So a frame is still in the
// cache when it is read, and a clip holds its own few pixels and not the video's many. The finished
// frames then go into the batch as a raw clip would, and are normalized on the way.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "backends/workspace.h"
#include "core/video.h"

namespace headrace {

class VideoClip {
 public:
  explicit VideoClip(CompressedVideo video) : video_(std::move(video)) {}

  Input input() const { return &video_; }
  // `scene` is a plan of input().
  void start(const Scene& scene, const Allocate& allocate);
  // Their numbers in the video never fall, but may repeat.
  const std::vector<int>& frames() const { return planned_.frames; }
  // Takes the first frame that is still missing, also for its repeats. Throws
  // std::invalid_argument if the planes don't fit the video's size.
  void add(const YuvFrame& frame, Workspace& workspace, Stopwatch& stopwatch);
  bool is_complete() const { return memory_ && done_ == frames().size(); }
  // Stands in for the scene that start() got, once the clip is complete.
  Scene finished(Workspace& workspace) const;

 private:
  CompressedVideo video_;
  Scene planned_;
  Scene one_frame_;
  std::optional<Stacks> stacks_;  // of frames
  std::shared_ptr<Memory> memory_;
  size_t done_ = 0;
};

}  // namespace headrace
