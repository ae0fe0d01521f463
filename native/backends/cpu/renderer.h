// The fused pass, behind an interface that hides the instruction set.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "backends/cuda/packed_batch.h"
#include "backends/scene.h"
#include "backends/stacks.h"
#include "core/stopwatch.h"

namespace headrace {

// Holds the scratch memory of one thread. Both functions throw Declined or SampleFailure.
class Renderer {
 public:
  virtual ~Renderer() = default;
  virtual void render(const Scene& scene, const Destination& out, Stopwatch& stopwatch) = 0;
  // Leaves the one picture to the GPU. Unless it `must`, it may instead return a reason not to.
  virtual const char* pack(const Scene& scene, bool must, cuda::PackedBatch& packed_batch,
                           cuda::PackedSample& packed_sample, Stopwatch& stopwatch) = 0;
};

// One for each level; see Note [Instruction sets] in kernels/simd.h.
namespace portable {
std::unique_ptr<Renderer> make_renderer();
}
namespace avx2 {
std::unique_ptr<Renderer> make_renderer();
}
namespace avx512 {
std::unique_ptr<Renderer> make_renderer();
}

struct InstructionSet {
  std::string_view name;
  std::unique_ptr<Renderer> (*make_renderer)();
};

// Those that this processor can run, slowest first.
std::vector<InstructionSet> instruction_sets();

}  // namespace headrace
