// The code that is compiled for each instruction set, behind interfaces that hide which one.
// See Note [Instruction sets] in kernels/simd.h.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "backends/cuda/packed_batch.h"
#include "backends/scene.h"
#include "backends/stacks.h"
#include "codecs/codec.h"
#include "core/stopwatch.h"

namespace headrace {

// A renderer and a packer each hold one thread's scratch memory. They throw Declined or
// SampleFailure, and get the codec that read the scene's header.
class Renderer {
 public:
  virtual ~Renderer() = default;
  virtual void render(const Scene& scene, Codec& codec, const Destination& out,
                      Stopwatch& stopwatch) = 0;
};

class Packer {
 public:
  virtual ~Packer() = default;
  // Packs what the GPU needs for the scene's one picture, and returns null. Unless `must` is set,
  // it may instead return a reason to leave the scene to the CPU.
  virtual const char* pack(const Scene& scene, Codec& codec, bool must, cuda::PackedBatch& batch,
                           size_t slot, Stopwatch& stopwatch) = 0;
};

#ifdef HEADRACE_ISA
namespace HEADRACE_ISA {
std::unique_ptr<Renderer> make_renderer();
std::unique_ptr<Renderer> make_float_renderer();
std::unique_ptr<Packer> make_packer();
}  // namespace HEADRACE_ISA
#endif

struct InstructionSet {
  std::string_view name;
  Codecs (*make_codecs)();
  std::unique_ptr<Renderer> (*make_renderer)();
  std::unique_ptr<Renderer> (*make_float_renderer)();
  std::unique_ptr<Packer> (*make_packer)();
};

// Those that this processor can run, slowest first.
std::vector<InstructionSet> instruction_sets();

}  // namespace headrace
