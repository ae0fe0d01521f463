// The steps that pick a clip's frames.
#include <algorithm>

#include "core/errors.h"
#include "steps/steps.h"

namespace headrace {
namespace {

// Frames at a stride, or at a rate.
class Spacing {
 public:
  explicit Spacing(const Arguments& arguments)
      : length_(arguments.integer("length")),
        stride_(arguments.integer("stride")),
        fps_(arguments.has("fps") ? arguments.number("fps") : 0) {}

  // The last frame from which a whole clip fits, or 0 if the video is too short.
  int last_start(const Planner& planner) const {
    const int count = planner.frame_count();
    const auto fits = [&](int start) { return frame(planner, start, length_ - 1) < count; };
    int low = 0;
    for (int high = count - 1; low < high;) {
      const int middle = high - (high - low) / 2;
      fits(middle) ? low = middle : high = middle - 1;
    }
    return low;
  }

  void pick(Planner& planner, int start) const {
    std::vector<int> frames(length_, start);
    for (int n = 1; n < length_; ++n) {
      frames[n] =
          static_cast<int>(std::min<int64_t>(frame(planner, start, n), planner.frame_count() - 1));
    }
    planner.pick_frames(std::move(frames));
  }

 private:
  // The clip's nth frame, which may lie past the video's end.
  int64_t frame(const Planner& planner, int start, int n) const {
    if (fps_ == 0) return start + int64_t{n} * stride_;
    if (planner.timeline() == nullptr) {
      throw SampleFailure("raw frames have no times: give the clip a stride in place of fps");
    }
    const std::vector<double>& times = planner.timeline()->times;
    // Matroska rounds times to milliseconds, which must not make us take the frame before.
    constexpr double kRounding = 1.001e-3;
    const double usual = (times.back() - times.front()) / planner.frame_count();
    const double time = times[start] + n / fps_ + std::min(kRounding, usual / 4);
    return std::ranges::upper_bound(times, time) - times.begin() - 1;
  }

  int length_;
  int stride_;
  double fps_;
};

Rule random_clip(const Arguments& arguments) {
  return [spacing = Spacing(arguments), on_keyframes = arguments.integer("keyframes") != 0](
             Planner& planner, Random& random) {
    const int last = spacing.last_start(planner);
    // Each raw frame is as good as a keyframe.
    if (!on_keyframes || planner.timeline() == nullptr) {
      return spacing.pick(planner, random.up_to(last));
    }
    const std::vector<int>& keyframes = planner.timeline()->keyframes;
    const auto count =
        static_cast<int>(std::ranges::upper_bound(keyframes, last) - keyframes.begin());
    spacing.pick(planner, count > 0 ? keyframes[random.up_to(count - 1)] : 0);
  };
}

Rule center_clip(const Arguments& arguments) {
  return [spacing = Spacing(arguments)](Planner& planner, Random& /*random*/) {
    spacing.pick(planner, spacing.last_start(planner) / 2);
  };
}

Rule uniform_clip(const Arguments& arguments) {
  return [length = arguments.integer("length")](Planner& planner, Random& /*random*/) {
    const int last = planner.frame_count() - 1;
    std::vector<int> frames(length, last / 2);
    for (int n = 0; n < length && length > 1; ++n) {
      frames[n] = last < length ? std::min(n, last)
                                : round_even(static_cast<double>(n) * last / (length - 1));
    }
    planner.pick_frames(std::move(frames));
  };
}

}  // namespace

Rules clip_rules() {
  return {{"RandomClip", random_clip}, {"CenterClip", center_clip}, {"UniformClip", uniform_clip}};
}

}  // namespace headrace
