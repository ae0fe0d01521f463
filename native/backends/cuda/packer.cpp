// Packs a sample, so that the GPU makes the bytes that the renderer would.
#include <climits>
#include <vector>

#include "backends/cuda/jpeg_packer.h"
#include "backends/instruction_sets.h"
#include "core/errors.h"
#include "kernels/reduce.h"
#include "plan/stretches.h"

namespace headrace::HEADRACE_ISA {
namespace {

using cuda::Conversion;
using cuda::Kernel;
using cuda::Offset;
using cuda::Target;

constexpr uint32_t kFirstPassPhase = 2;
// The source pixels that one output pixel may read, which keeps each launch short.
constexpr int64_t kMostTaps = 1 << 14;

const Picture& picture_of(const Scene& scene) { return scene.pictures.front(); }

Conversion conversion_for(const Scene& scene) {
  if (scene.channels == picture_of(scene).shape.channels) return Conversion::none;
  return scene.channels < picture_of(scene).shape.channels ? Conversion::from_grey
                                                           : Conversion::to_grey;
}

// Why the scene is better left to the CPU, or null.
const char* objection_to(const Scene& scene) {
  // A JPEG's planes take up to three bytes a pixel beside its canvas.
  double scratch = 7.0 * static_cast<double>(picture_of(scene).geometry.region.size().area());
  for (const Pass& pass : picture_of(scene).geometry.passes) {
    if (!pass.effects.empty()) return "colour or affine step";
    scratch += 4.0 * static_cast<double>(pass.size().area());
    if (is_filter(pass.sampling) && most_taps(pass.vertical, pass.sampling) >
                                        kMostTaps / most_taps(pass.horizontal, pass.sampling)) {
      return "extreme reduction";
    }
  }
  return scratch * picture_of(scene).shape.frame_count() > cuda::kScratchBytes ? "giant image"
                                                                               : nullptr;
}

class SamplePacker final : public Packer {
 public:
  const char* pack(const Scene& scene, Codec& codec, bool must, cuda::PackedBatch& batch,
                   size_t slot, Stopwatch& stopwatch) override;

 private:
  // Each frame has a canvas, `stride` bytes after the one before.
  struct Canvases {
    cuda::Canvas first;
    size_t stride;
  };

  Canvases add_canvases(Size size, int frames);
  Canvases add_pass(const Pass& pass, uint32_t phase, const Canvases& from, int frames, bool last);
  cuda::Filter add_filter(const Axis& axis, const Pass& pass, int shift, Taps& taps);
  cuda::ReduceTask add_reduction(const Pass& pass, const cuda::Canvas& source);
  Offset add_picks(const Axis& axis, const Pass& pass);
  size_t add_unpacking(const Scene& scene, const RowSource& rows, const Canvases& to);
  uint8_t* copy_frame(const Scene& scene, RowSource& rows, uint8_t* to) const;

  cuda::SampleWriter writer_;
  JpegPacker jpeg_;
  cuda::UnpackTask unpacking_{};
  Taps vertical_;
  Taps horizontal_;
  Stretches stretches_;
  std::vector<cuda::Ramp> ramps_;
  std::vector<int> picks_;
};

const char* SamplePacker::pack(const Scene& scene, Codec& codec, bool must,
                               cuda::PackedBatch& batch, size_t slot, Stopwatch& stopwatch) {
  if (const char* objection = must ? nullptr : objection_to(scene)) return objection;
  const Geometry& geometry = picture_of(scene).geometry;
  if (geometry.region.size().area() > INT_MAX) {
    throw SampleFailure("the GPU's decoder makes no image of 2^31 pixels or more");
  }
  const int frames = picture_of(scene).shape.frame_count();
  writer_.clear();
  Canvases canvases = add_canvases(geometry.region.size(), frames);
  const Canvases first = canvases;
  // What the GPU can't decode is decoded here, and its pixels are sent.
  const jpeg::Header* header = scene.reduction == 1 ? JpegPacker::accepted(*scene.header) : nullptr;
  if (header != nullptr) {
    jpeg_.pack(*header, geometry.region, conversion_for(scene),
               {first.first.pixels, Target::kCanvas, first.first.width}, writer_, stopwatch);
  }
  if (geometry.transposed) {
    std::swap(canvases.first.height, canvases.first.width);
    std::swap(canvases.first.row_stride, canvases.first.column_stride);
  }
  for (uint32_t phase = kFirstPassPhase; const Pass& pass : geometry.passes) {
    canvases = add_pass(pass, phase++, canvases, frames, &pass == &geometry.passes.back());
  }
  const auto decode = [&](int frame) -> RowSource& {
    return codec.decode(*scene.header, scene.part(frame, geometry.region), stopwatch);
  };
  // The pixels follow what the writer has, and are copied only once.
  RowSource* rows = header == nullptr ? &decode(0) : nullptr;
  const size_t raw = rows != nullptr ? add_unpacking(scene, *rows, first) : 0;
  const Bytes written = writer_.bytes();
  if (!must && !batch.has_room(written.size() + raw)) return "giant batch";
  uint8_t* to = std::ranges::copy(written, batch.claim(batch[slot], written.size() + raw)).out;
  for (int frame = 0; rows != nullptr && frame < frames; ++frame) {
    to = copy_frame(scene, frame == 0 ? *rows : decode(frame), to);
  }
  batch[slot].scratch = writer_.scratch();
  batch[slot].work = writer_.work();
  stopwatch.lap(Stage::pack);
  return nullptr;
}

SamplePacker::Canvases SamplePacker::add_canvases(Size size, int frames) {
  const size_t stride = size.area() * sizeof(cuda::Pixel);
  return {{writer_.add_scratch(stride * frames), size.height, size.width, size.width, 1}, stride};
}

SamplePacker::Canvases SamplePacker::add_pass(const Pass& pass, uint32_t phase,
                                              const Canvases& from, int frames, bool last) {
  const Canvases to = last ? Canvases{} : add_canvases(pass.size(), frames);
  const auto add_frames = [&](Kernel kernel, auto task) {
    for (int frame = 0; frame < frames; ++frame, task.source.pixels += from.stride) {
      task.target = {to.first.pixels + frame * to.stride, last ? frame : Target::kCanvas,
                     pass.size().width};
      writer_.add_task(phase, kernel, task, pass.size().area());
    }
  };
  if (Reducer::suits(pass)) {
    add_frames(Kernel::reduce_pixels, add_reduction(pass, from.first));
  } else if (is_filter(pass.sampling)) {
    add_frames(Kernel::filter_pixels,
               cuda::FilterTask{
                   from.first,
                   {},
                   add_filter(pass.vertical, pass, finest_shift(pass.vertical), vertical_),
                   add_filter(pass.horizontal, pass, finest_shift(pass.horizontal), horizontal_),
                   overshoots(pass.sampling)});
  } else {
    add_frames(Kernel::pick_pixels, cuda::PickTask{from.first,
                                                   {},
                                                   add_picks(pass.vertical, pass),
                                                   add_picks(pass.horizontal, pass),
                                                   as<cuda::Pixel>(pass.fill)});
  }
  return to;
}

cuda::Filter SamplePacker::add_filter(const Axis& axis, const Pass& pass, int shift, Taps& taps) {
  find_taps(axis, pass.sampling, shift, taps);
  return {writer_.add<int>(taps.starts), writer_.add<int16_t>(taps.weights), taps.count, shift};
}

cuda::ReduceTask SamplePacker::add_reduction(const Pass& pass, const cuda::Canvas& source) {
  stretches_.find(pass.vertical);
  const Span order = stretches_.order();
  const int slope = stretches_.slope() << Sweep::kFractionBits;
  const auto add_ramp = [&](const Sweep& sweep, int weight, int rise) {
    ramps_.push_back({sweep.top, sweep.rows, weight - Sweep::middle(sweep.rows) * rise, rise});
  };
  ramps_.clear();
  const Offset rows = writer_.extend<cuda::ReducedRow>(order.length);
  for (int n = 0; n < order.length; ++n) {
    const auto first = static_cast<int>(ramps_.size());
    for (const Sweep& sweep : stretches_.sweeps(n)) add_ramp(sweep, sweep.opening, slope);
    for (const Sweep& sweep : stretches_.sweeps(n + 1)) add_ramp(sweep, sweep.closing, -slope);
    writer_.at<cuda::ReducedRow>(rows)[order[n]] = {first, static_cast<int>(ramps_.size()),
                                                    stretches_.gain(n)};
  }
  const Offset ramps = writer_.add<cuda::Ramp>(ramps_);
  const cuda::Filter horizontal =
      add_filter(pass.horizontal, pass, HorizontalSums::kWeightBits, horizontal_);
  return {source, {},         rows,
          ramps,  horizontal, static_cast<uint32_t>(HorizontalSums::lost_units(horizontal.count))};
}

Offset SamplePacker::add_picks(const Axis& axis, const Pass& pass) {
  find_picks(axis, pass.sampling, picks_);
  return writer_.add<int>(picks_);
}

// Must be the writer's last addition. Returns the size of the pixels that follow it.
size_t SamplePacker::add_unpacking(const Scene& scene, const RowSource& rows, const Canvases& to) {
  const Rect region = picture_of(scene).geometry.region;
  const int frames = picture_of(scene).shape.frame_count();
  // Channels that lie side by side stay so. Others are gathered into planar rows.
  const auto packed = rows.packed();
  const size_t width = region.width;
  cuda::UnpackTask& task = unpacking_;
  task.pixel_stride = packed ? static_cast<int>(packed->pixel_stride) : 1;
  task.channel_stride = packed ? 1 : width;
  task.row_stride =
      (width - 1) * task.pixel_stride + (scene.channels - 1) * task.channel_stride + 1;
  task.channels = scene.channels;
  task.conversion = conversion_for(scene);
  const size_t frame_size = task.row_stride * region.height;
  const size_t end = writer_.bytes().size() + frames * round_up(sizeof task, cuda::kAlignment);
  for (int frame = 0; frame < frames; ++frame) {
    task.pixels = end + frame * frame_size;
    task.target = {to.first.pixels + frame * to.stride, Target::kCanvas, region.width};
    writer_.add_task(kFirstPassPhase - 1, Kernel::unpack_pixels, task, region.size().area());
  }
  return frame_size * frames;
}

uint8_t* SamplePacker::copy_frame(const Scene& scene, RowSource& rows, uint8_t* to) const {
  const Rect region = picture_of(scene).geometry.region;
  const auto packed = rows.packed();
  for (int y = 0; y < region.height; ++y) {
    if (packed) {
      to = std::copy_n(packed->data + y * packed->row_stride, unpacking_.row_stride, to);
      continue;
    }
    const Row row = rows.row(y);
    for (int c = 0; c < scene.channels; ++c) to = std::copy_n(row[c], region.width, to);
  }
  return to;
}

}  // namespace

std::unique_ptr<Packer> make_packer() { return std::make_unique<SamplePacker>(); }

}  // namespace headrace::HEADRACE_ISA
