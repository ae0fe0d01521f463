// Renders or packs one sample.
#pragma once

#include <cstdint>
#include <memory>

#include "backends/cpu/renderer.h"
#include "backends/scene.h"
#include "core/stopwatch.h"

namespace headrace {

// One thread's scratch memory, which shrinks again after a giant image.
class Workspace {
 public:
  explicit Workspace(InstructionSet level) : level_(level) {}

  // These two throw Declined for bytes that Pillow has to decode, or SampleFailure.
  void render(const Scene& scene, const Destination& out, Stopwatch& stopwatch);
  // If the GPU can't render the scene, or has `doubted` it, packs the finished pixels and says why.
  const char* pack(const Scene& scene, bool doubted, cuda::PackedBatch& packed_batch, size_t slot,
                   Stopwatch& stopwatch);
  // Frees the scratch if it has grown large.
  void trim();

 private:
  Renderer& renderer_for(int64_t pixels);

  InstructionSet level_;
  std::unique_ptr<Renderer> renderer_;
  int64_t most_pixels_ = 0;  // that this renderer has handled
  int much_smaller_ = 0;     // images in a row
};

}  // namespace headrace
