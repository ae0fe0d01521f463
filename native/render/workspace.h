// Runs a program on one sample.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "core/image.h"
#include "core/stopwatch.h"
#include "plan/program.h"
#include "plan/random.h"
#include "render/renderer.h"

namespace headrace {

// Says where a result of this shape goes.
using Placer = std::function<uint8_t*(const Shape&)>;

// One thread's scratch memory, which shrinks again after a giant image.
class Workspace {
 public:
  explicit Workspace(Level level) : level_(level) {}

  // Throws Declined for bytes that Pillow has to decode, or SampleFailure.
  void process(const Program& program, const Input& input, const SampleKey& key,
               const Placer& place, Stopwatch& stopwatch);
  // Frees the scratch if it has grown large.
  void trim();

 private:
  Renderer& renderer_for(int64_t pixels);

  Level level_;
  std::unique_ptr<Renderer> renderer_;
  int64_t most_pixels_ = 0;  // that this renderer has handled
  int much_smaller_ = 0;     // images in a row
};

}  // namespace headrace
