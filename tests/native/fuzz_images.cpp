// libFuzzer's target. Beside what the sanitizers notice, all instruction sets and the GPU's kernels
// must agree.
#include <cstdlib>
#include <cstring>
#include <optional>

#include "backends/cuda/backend.h"
#include "codecs/cursor.h"
#include "codecs/image_size.h"
#include "codecs/png/crc32.h"
#include "codecs/png/header.h"
#include "containers/frame_order.h"
#include "containers/packet_headers.h"
#include "emulator.h"
#include "reduction.h"
#include "trial.h"
#include "yuv_video.h"

namespace {

using namespace headrace;
using namespace headrace::testing;

Outcome run_with_every_instruction_set(const Program& program, const Input& input,
                                       uint64_t fields_number = 0) {
  std::optional<Outcome> first;
  for (const InstructionSet& set : instruction_sets()) {
    // A new workspace's buffers are as small as this input allows, which shows overruns best.
    Workspace workspace(set);
    const Outcome outcome = run_trial(workspace, program, input, fields_number);
    if (first.value_or(outcome) != outcome) std::abort();
    first = outcome;
  }
  return first.value_or(Outcome{});
}

// As the GPU's path would end, for a program that makes uint8.
Outcome run_packed(Workspace& workspace, const Program& program, Bytes file,
                   CudaBackend& backend) try {
  const Sample sample = without_objects(file);
  const auto plan = workspace.plan(program, sample, {});
  if (!plan) return {true};
  const Picture& picture = plan->image.pictures.front();
  cuda::PackedBatch& packed_batch = backend.packed();
  Stopwatch stopwatch;
  backend.write(plan->image, Stacks(plan->image, 1), 0, workspace, stopwatch);
  std::vector<uint8_t> packed(packed_batch.size());
  packed_batch.move_to(packed);
  cuda::Head head{{},
                  1,
                  picture.format->channels_first ? 1U : 0U,
                  1,
                  static_cast<uint32_t>(picture.shape.channels)};
  for (auto& levels : head.values.values) std::iota(levels.values, std::end(levels.values), 0);
  const cuda::Manifest manifest = packed_batch.seal(head, false);
  std::vector<uint8_t> scratch(manifest.scratch);
  std::vector<uint8_t> images(picture.shape.values());
  for (const auto& [kernel, tiles, entries, count] : manifest.launches) {
    emulate(cuda::kKernelNames[static_cast<size_t>(kernel)], tiles, cuda::kTileThreads,
            {packed.data(), scratch.data(), images.data(), entries, count});
  }
  const bool failed = !backend.take_decode_failures().empty();
  backend.clear();
  backend.borrow({});
  return {failed, failed ? 0 : hash(images)};
} catch (const Declined&) {
  return {true};
} catch (const SampleFailure&) {
  return {true};
}

bool picks_nearest(Workspace& workspace, const Program& program, Bytes file) try {
  const auto plan = workspace.plan(program, {file, {}}, {});
  return plan && plan->image.pictures[0].geometry.passes[0].sampling == Sampling::nearest;
} catch (const std::runtime_error&) {
  return false;
}

// A changed PNG would hardly ever get past its CRCs.
void repair_crcs(std::span<uint8_t> file) {
  if (!as_text(file).starts_with(png::kSignature)) return;
  for (file = file.subspan(png::kSignature.size()); file.size() >= 12;) {
    const size_t length = Cursor(file).double_word();
    if (length + 12 > file.size()) return;
    const uint32_t crc = __builtin_bswap32(png::crc32(file.subspan(4, length + 4)));
    std::memcpy(&file[length + 8], &crc, sizeof crc);
    file = file.subspan(length + 12);
  }
}

// Where a codec takes the file too, the two must agree on its size and orientation.
void check_size(Bytes file) try {
  const std::optional<Origin> found = read_image_size(file);
  const DecodeOptions options;
  const auto header = read_header(instruction_sets().back().make_codecs(), file, options);
  if (!found || !header) return;
  if (found->shape.size != header->origin.shape.size) std::abort();
  // A PNG's orientation is missed if it lies among other long chunks after the pixels.
  if (jpeg::is_jpeg(file) && found->orientation != header->origin.orientation) std::abort();
} catch (const std::runtime_error&) {
  return;
}

// The file's end serves as a video's configuration, and what follows its signature as a packet.
void inspect_as_packet(Bytes file) {
  if (file.size() < 32) return;
  video_container(file);
  std::vector<uint8_t> configuration(file.end() - 24, file.end());
  configuration[0] = 1;
  for (const char* codec : {"h264", "hevc", "vp9", "mpeg4"}) {
    const PacketHeaders headers(codec, configuration);
    headers.is_disposable(file.subspan(8));
    headers.has_hole(file.subspan(8));
    headers.is_doubtful_start(file.subspan(8));
  }
}

// Small numbers from the file's end make an MP4's tables, so that some are sound.
void order_as_frames(Bytes file) {
  if (file.size() < 32) return;
  std::array<uint8_t, 120> boxes{};
  for (size_t n = 0; n < boxes.size() / 4; ++n) boxes[4 * n + 3] = file.last(32)[n] % 4;
  boxes[file.front() % boxes.size()] = file[file.size() / 2];
  const auto box = [&](size_t n) { return Bytes(boxes).subspan(40 * n, 40 - file.back() % 37); };
  for (size_t count = 0; count < 10; ++count) {
    const auto delays = file.size() % 2 == 0 ? std::optional(box(1)) : std::nullopt;
    const auto packets = read_mp4_packets(box(0), delays, box(2), count);
    const auto order = packets ? order_frames(packets->times, packets->keys, {}) : std::nullopt;
    if (order && order->packets.size() != count) std::abort();
  }
}

bool has_too_many_scans(Bytes file) try {
  jpeg::check_scan_limit(file);
  return false;
} catch (const SampleFailure&) {
  return true;
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  std::vector<uint8_t> repaired(data, data + size);
  repair_crcs(repaired);
  const Bytes file(repaired);
  check_size(file);
  inspect_as_packet(file);
  order_as_frames(file);
  if (has_too_many_scans(file)) return 0;
  const uint64_t number = hash(file) >> 32;
  Program program = program_numbered(number % 3 == 0 ? 0 : number);
  program.max_pixels = 1 << 20;
  const Outcome first = run_with_every_instruction_set(program, file);
  if (program.views.size() == 1 && program.views[0].output.dtype == Dtype::uint8) {
    Workspace workspace(instruction_sets().back());
    CudaBackend backend(1);
    Outcome outcome = run_packed(workspace, program, file, backend);
    if (outcome.refused) outcome = run_packed(workspace, program, file, backend);
    // The CPU may skip a damaged band of a JPEG, if nearest sampling picks none of its rows.
    const bool is_excused =
        outcome.refused && jpeg::is_jpeg(file) && picks_nearest(workspace, program, file);
    if (outcome != first && !is_excused) std::abort();
  }
  if (const Decoded raw = as_array(file, number);
      number % 3 == 1 && raw.pixels.shape.size.area() > 0) {
    run_with_every_instruction_set(program, raw);
  }
  if (number % 5 == 0) run_with_every_instruction_set(program, file, number);
  if (number % 4 == 0) {
    const Program floats = with_floats(program);
    run_with_every_instruction_set(floats, file);
    const Decoded deep = as_deep_array(file, number, floats);
    if (deep.pixels.shape.size.area() > 0) run_with_every_instruction_set(floats, deep);
  }
  if (number % 11 == 0) run_with_every_instruction_set(program, YuvVideo(file, number).input());
  if (number % 7 == 0) {
    const Reduction reduction(file, number);
    run_with_every_instruction_set(reduction.program(), reduction.input());
  }
  return 0;
}
