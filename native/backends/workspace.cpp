#include "backends/workspace.h"

#include <algorithm>

namespace headrace {
namespace {

constexpr int64_t kLargePixels = 4'000'000;
constexpr int kPatience = 8;  // small images before a large scratch is given up

}  // namespace

void Workspace::render(const Scene& scene, const Destination& out, Stopwatch& stopwatch) {
  renderer_for(scene.most_pixels).render(scene, out, stopwatch);
}

const char* Workspace::pack(const Scene& scene, bool doubted, cuda::PackedBatch& packed_batch,
                            size_t slot, Stopwatch& stopwatch) {
  Renderer& renderer = renderer_for(scene.most_pixels);
  const char* reason =
      doubted && std::holds_alternative<jpeg::Header>(scene.image)
          ? "damaged JPEG data"
          : renderer.pack(scene, false, packed_batch, packed_batch[slot], stopwatch);
  if (reason == nullptr) return nullptr;
  const Program unchanged{0, false, INT64_MAX, false, {View{}}};
  Scene in_levels = scene;
  in_levels.pictures.front().format = &unchanged.views.front().output;
  const Shape shape = scene.pictures.front().shape;
  const Memory levels(shape.values());
  renderer.render(in_levels, {Stacks(in_levels, 1), levels.data()}, stopwatch);
  const Pixels made{levels.data(),
                    shape,
                    static_cast<ptrdiff_t>(shape.frame_values()),
                    ptrdiff_t{shape.size.width} * shape.channels,
                    shape.channels,
                    1};
  renderer.pack(plan_scene(unchanged, Decoded{made}, {}), true, packed_batch, packed_batch[slot],
                stopwatch);
  return reason;
}

Renderer& Workspace::renderer_for(int64_t pixels) {
  much_smaller_ = pixels < most_pixels_ / 4 ? much_smaller_ + 1 : 0;
  if (much_smaller_ >= kPatience) trim();
  most_pixels_ = std::max(most_pixels_, pixels);
  if (!renderer_) renderer_ = level_.make_renderer();
  return *renderer_;
}

void Workspace::trim() {
  much_smaller_ = 0;
  if (most_pixels_ < kLargePixels) return;
  renderer_.reset();
  most_pixels_ = 0;
}

}  // namespace headrace
