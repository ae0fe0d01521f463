#include "backends/video_clip.h"

#include <algorithm>
#include <stdexcept>

namespace headrace {
namespace {

const OutputFormat& unnormalized(bool as_floats) {
  static const OutputFormat kLevels = {Dtype::uint8, true, {}, {}, {}, {}};
  static const OutputFormat kFloats = {Dtype::float32, true, {}, {}, {0}, {1}};
  return as_floats ? kFloats : kLevels;
}

bool fits(const YuvFrame& frame, Size size) {
  const auto [high, wide] = frame.subsampling;
  if (frame.bits < 8 || frame.bits > YuvFrame::kMostBits) return false;
  if (std::min(high, wide) < 1 || std::max(high, wide) > 2) return false;
  if (frame.matrix.red == 0 && (frame.bits > 8 || high * wide > 1)) return false;
  for (size_t n = 0; n < frame.planes.size(); ++n) {
    const Size own = n == 0 ? size : divide_up(size, frame.subsampling);
    const size_t row_bytes = static_cast<size_t>(own.width) * (frame.bits > 8 ? 2 : 1);
    const size_t bytes = frame.planes[n].size();
    if (frame.strides[n] > bytes || (own.height - 1) * frame.strides[n] + row_bytes > bytes) {
      return false;
    }
  }
  return true;
}

}  // namespace

void VideoClip::start(const Scene& scene, const Allocate& allocate) {
  planned_ = one_frame_ = scene;
  one_frame_.frames.clear();
  for (auto& [geometry, shape, format] : one_frame_.pictures) {
    geometry.erasures.clear();
    shape.frames = 0;
    format = &unnormalized(scene.header->origin.as_floats);
  }
  memory_ = allocate(stacks_.emplace(one_frame_, frames().size()).bytes());
  done_ = 0;
}

void VideoClip::add(const YuvFrame& frame, Workspace& workspace, Stopwatch& stopwatch) {
  if (!stacks_ || is_complete() || !fits(frame, video_.size)) {
    throw std::invalid_argument("the frame doesn't fit the clip");
  }
  video_.frame = frame;
  const Destination first{*stacks_, memory_->data(), done_};
  workspace.render(one_frame_, first, stopwatch);
  for (++done_; done_ < frames().size() && frames()[done_] == frames()[first.sample]; ++done_) {
    const Destination repeat{*stacks_, memory_->data(), done_};
    for (size_t view = 0; view < stacks_->all().size(); ++view) {
      std::copy_n(first[view], stacks_->all()[view].picture_bytes, repeat[view]);
    }
  }
}

Scene VideoClip::finished(Workspace& workspace) const {
  if (!stacks_) throw std::logic_error("the clip was never started");
  const bool as_floats = planned_.header->origin.as_floats;
  std::vector<Scene> views;
  for (size_t view = 0; view < planned_.pictures.size(); ++view) {
    const auto& [geometry, shape, format] = planned_.pictures[view];
    const ptrdiff_t value = as_floats ? sizeof(float) : 1;
    const ptrdiff_t plane = shape.size.area() * value;
    const Pixels pixels{memory_->data() + stacks_->offset(view, 0),
                        shape,
                        plane * shape.channels,
                        shape.size.width * value,
                        value,
                        plane,
                        as_floats ? ValueType::float32 : ValueType::uint8};
    Scene& own = views.emplace_back(workspace.plan_copy(pixels, *format));
    own.pictures.front().geometry.erasures = geometry.erasures;
  }
  if (views.size() == 1) return std::move(views.front());
  Scene all = planned_;
  all.views = std::make_shared<const std::vector<Scene>>(std::move(views));
  return all;
}

}  // namespace headrace
