// Renders a scene row by row, from the codec to the batch, so that the pixels stay in the cache.
#include <algorithm>

#include "backends/instruction_sets.h"
#include "kernels/channels.h"
#include "kernels/effects.h"
#include "kernels/output.h"
#include "kernels/pick.h"
#include "kernels/planes.h"
#include "kernels/reduce.h"
#include "kernels/resample.h"

namespace headrace::HEADRACE_ISA {
namespace {

// Whether some rows are read again after later ones, which a decoder can't do.
bool goes_back(const Scene& scene) {
  const Sampling first = scene.pictures.front().geometry.passes.front().sampling;
  return scene.pictures.size() > 1 || first == Sampling::reflect || first == Sampling::symmetric;
}

// Whether the channels of a grey image may come to differ.
bool adds_colour(const Pass& pass) {
  return !pass.effects.empty() || pass.fill[0] != pass.fill[1] || pass.fill[0] != pass.fill[2];
}

class FusedRenderer final : public Renderer {
 public:
  void render(const Scene& scene, Codec& codec, const Destination& out,
              Stopwatch& stopwatch) override {
    const ImageHeader& header = *scene.header;
    const Rect common = scene.common_region();
    const bool buffered = header.compressed && goes_back(scene) && header.origin.shape.frames == 0;
    if (buffered) {
      RowSource& rows = codec.decode(header, scene.part(0, common), stopwatch);
      decoded_.reshape(common.size(), scene.channels);
      for (int y = 0; y < common.height; ++y) decoded_.put(y, rows.row(y));
    }
    for (size_t view = 0; view < scene.pictures.size(); ++view) {
      const auto& [geometry, shape, format] = scene.pictures[view];
      const Rect region = geometry.region;
      PlaneRows part(decoded_, region.top - common.top, region.left - common.left);
      output_.prepare(*format, shape.size, shape.channels);
      for (int frame = 0; frame < shape.frame_count(); ++frame) {
        RowSource& rows =
            buffered ? part : codec.decode(header, scene.part(frame, region), stopwatch);
        render_frame(rows, scene.channels, geometry,
                     out[view] + frame * shape.frame_values() * format->value_bytes());
      }
    }
    finish_streaming();
    stopwatch.lap(Stage::transform);
  }

 private:
  void render_frame(RowSource& decoded, int channels, const Geometry& geometry, uint8_t* out) {
    RowSource* rows = &decoded;
    TripledRows tripled(decoded);
    if (channels > geometry.channels) {
      grey_.open(decoded, geometry.region.width);
      rows = &grey_;
      channels = geometry.channels;
    } else if (channels < geometry.channels && std::ranges::any_of(geometry.passes, adds_colour)) {
      rows = &tripled;
      channels = geometry.channels;
    }
    output_.aim(out, channels < geometry.channels);  // grey stays one channel until the end

    Size size = geometry.region.size();
    PlaneRows made(canvas_.image, 0, 0);
    if (geometry.transposed) {
      canvas_.image.transpose(*rows, size, channels);
      rows = &made;
      size = canvas_.image.size();
    }
    for (const Pass& pass : geometry.passes) {
      const bool last = &pass == &geometry.passes.back();
      if (last && pass.effects.empty()) {
        run(pass, size, channels, *rows, output_);
        break;
      }
      run(pass, size, channels, *rows, canvas_.start_next(pass.size(), channels));
      canvas_.move_on();
      for (const Effect& effect : pass.effects) {
        std::visit([&](const auto& given) { apply(given, canvas_); }, effect);
      }
      channels = canvas_.image.channels();
      made = {canvas_.image, pass.wanted.top, pass.wanted.left};
      rows = &made;
      size = pass.wanted.size();
      for (int y = 0; last && y < size.height; ++y) output_.put(y, made.row(y));
    }
    for (const effect::Erase& erase : geometry.erasures) output_.erase(erase);
  }

  void run(const Pass& pass, Size source_size, int channels, RowSource& source, RowSink& sink) {
    if (Reducer::suits(pass)) {
      reducer_.run(pass, source_size, channels, source, sink);
    } else if (is_filter(pass.sampling)) {
      resampler_.run(pass, source_size, channels, source, sink);
    } else {
      picker_.run(pass, channels, source, sink);
    }
  }

  GreyRows grey_;
  Planes decoded_;
  Canvas canvas_;
  Reducer reducer_;
  Resampler resampler_;
  Picker picker_;
  Output output_;
};

}  // namespace

std::unique_ptr<Renderer> make_renderer() { return std::make_unique<FusedRenderer>(); }

}  // namespace headrace::HEADRACE_ISA
