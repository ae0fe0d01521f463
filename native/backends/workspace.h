#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include "backends/instruction_sets.h"

namespace headrace {

// One thread's codecs and scratch memory, which shrink again after a giant image.
// The functions throw Declined for an image that Pillow has to decode, or SampleFailure.
class Workspace {
 public:
  explicit Workspace(InstructionSet set) : set_(set), codecs_(set.make_codecs()) {}

  std::optional<SamplePlan> plan(const Program& program, const Sample& sample,
                                 const SampleKey& key);
  // A scene that only gives finished pixels their format. It refers to both.
  Scene plan_copy(const Pixels& pixels, const OutputFormat& format);
  void render(const Scene& scene, const Destination& out, Stopwatch& stopwatch);
  // Renders into memory of the scene's own. The result has the first picture's shape.
  FieldResult render(const Scene& scene, const Allocate& allocate, Stopwatch& stopwatch);
  // See Packer.
  const char* pack(const Scene& scene, bool must, cuda::PackedBatch& batch, size_t slot,
                   Stopwatch& stopwatch);
  // Frees the scratch if it has grown large.
  void trim();

 private:
  void render_pictures(const Scene& scene, const Destination& out, Stopwatch& stopwatch);

  InstructionSet set_;
  Codecs codecs_;
  std::unique_ptr<Renderer> renderer_;
  std::unique_ptr<Renderer> float_renderer_;
  std::unique_ptr<Packer> packer_;
  int64_t most_pixels_ = 0;  // of any image since the scratch was last freed
  int much_smaller_ = 0;     // images in a row
};

// Makes all but the image's pixels, which are a backend's job. `render` gets a field's number.
SampleResult finish_fields(SamplePlan& plan,
                           const std::function<FieldResult(size_t, const Scene&)>& render);

}  // namespace headrace
