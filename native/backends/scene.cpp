#include "backends/scene.h"

#include <algorithm>
#include <utility>

#include "codecs/jpeg/orientation.h"
#include "core/errors.h"

namespace headrace {

Scene plan_scene(const Program& program, const Input& input, const SampleKey& key) {
  Scene scene;
  if (const auto* decoded = std::get_if<Decoded>(&input)) {
    if (program.declines_alpha && decoded->pixels.shape.channels % 2 == 0) throw Declined("alpha");
    scene.image = decoded->pixels;
    scene.origin = {decoded->pixels.shape, decoded->orientation};
  } else {
    const auto& header =
        scene.image.emplace<jpeg::Header>(jpeg::read_header(std::get<Bytes>(input)));
    scene.origin = {{0, header.size, header.component_count},
                    program.exif ? jpeg::find_orientation(header) : 1};
  }
  const Shape stored = scene.origin.shape;
  check_pixel_limit("the image is", stored.size, program.max_pixels);
  scene.most_pixels = stored.size.area();
  scene.pictures.reserve(program.views.size());
  for (const View& view : program.views) {
    Planner planner(program, scene.origin, key);
    planner.run(view.steps);
    const Shape shape{stored.frames, planner.size(), planner.channels()};
    // As in Pillow, a conversion drops the alpha channel.
    const bool drops_alpha = stored.channels != shape.channels && stored.channels % 2 == 0;
    scene.channels = stored.channels - (drops_alpha ? 1 : 0);
    scene.pictures.push_back({std::move(planner).finish(), shape, &view.output});
    check_count("Normalize", view.output.scale.size(), "means", shape.channels);
    for (const Pass& pass : scene.pictures.back().geometry.passes) {
      scene.most_pixels = std::max(scene.most_pixels, pass.size().area());
    }
  }
  return scene;
}

}  // namespace headrace
