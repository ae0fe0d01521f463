#include "render/workspace.h"

#include <algorithm>

#include "jpeg/orientation.h"
#include "plan/geometry.h"

namespace headrace {
namespace {

constexpr int64_t kLargePixels = 4'000'000;
constexpr int kPatience = 8;  // small images before a large scratch is given up

}  // namespace

void Workspace::process(const Program& program, const Input& input, const SampleKey& key,
                        const Placer& place, Stopwatch& stopwatch) {
  const auto run = [&](const Image& image, const Shape& stored, int orientation) {
    check_pixel_limit("the image is", stored.size, program.max_pixels);
    const Geometry geometry = plan_geometry(program, stored.size, orientation, key);
    const Shape shape{stored.frames, geometry.size(),
                      program.channels > 0 ? program.channels : stored.channels};
    uint8_t* out = place(shape);
    int64_t pixels = stored.size.area();
    for (const Pass& pass : geometry.passes) pixels = std::max(pixels, pass.size().area());
    renderer_for(pixels).render(image, geometry, shape, program.output, out, stopwatch);
  };
  if (const auto* decoded = std::get_if<Decoded>(&input)) {
    run(decoded->pixels, decoded->pixels.shape, decoded->orientation);
    return;
  }
  const Image image = jpeg::read_header(std::get<Bytes>(input));
  const auto& header = std::get<jpeg::Header>(image);
  run(image, {0, header.size, header.component_count},
      program.exif ? jpeg::find_orientation(header) : 1);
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
