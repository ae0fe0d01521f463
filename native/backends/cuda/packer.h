// Turns a sample into a packed sample, from which the GPU makes the bytes that the renderer would.
#pragma once

#include <vector>

#include "backends/cuda/jpeg_packer.h"
#include "backends/cuda/sample_writer.h"
#include "backends/scene.h"
#include "kernels/channels.h"
#include "plan/stretches.h"

namespace headrace::HEADRACE_ISA {

class Packer {
 public:
  // See Renderer::pack.
  const char* pack(const Scene& scene, bool must, cuda::PackedBatch& packed_batch,
                   cuda::PackedSample& packed_sample, Stopwatch& stopwatch);

 private:
  // Each frame has a canvas, `step` bytes after the one before.
  struct Canvases {
    cuda::Canvas first;
    size_t step;
  };

  Canvases add_canvases(Size size, int frames);
  Canvases add_pass(const Pass& pass, uint32_t turn, const Canvases& from, int frames, bool last);
  cuda::Filter add_filter(const Axis& axis, const Pass& pass, int shift, Taps& taps);
  cuda::ReduceTask add_reduction(const Pass& pass, const cuda::Canvas& source);
  cuda::Offset add_picks(const Axis& axis, const Pass& pass);
  size_t add_unpacking(const Scene& scene, const Canvases& to);
  void copy_pixels(const Scene& scene, uint8_t* to);

  cuda::SampleWriter writer_;
  JpegPacker jpeg_;
  ArrayRows array_;
  cuda::UnpackTask unpacking_{};
  Taps vertical_;
  Taps horizontal_;
  Stretches stretches_;
  std::vector<cuda::Ramp> ramps_;
  std::vector<int> picks_;
};

}  // namespace headrace::HEADRACE_ISA
