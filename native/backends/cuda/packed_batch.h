// A batch on its way to the GPU. See Note [Packed batch] in backends/cuda/device/layout.h.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <span>
#include <vector>

#include "backends/cuda/device/layout.h"
#include "core/image.h"
#include "core/memory.h"

namespace headrace::cuda {

enum class Kernel : uint8_t {
  decode_blocks,
  convert_colour,
  unpack_pixels,
  pick_pixels,
  filter_pixels,
  reduce_pixels
};
inline constexpr std::array kKernelNames = {"decode_blocks", "convert_colour", "unpack_pixels",
                                            "pick_pixels",   "filter_pixels",  "reduce_pixels"};

// The samples that are launched together share a scratch of this size.
constexpr size_t kScratchBytes = size_t{512} << 20;
// The most bytes of packed samples in a batch. Beyond it, the CPU renders the images itself.
constexpr size_t kPackedBatchBytes = size_t{1} << 30;
constexpr size_t kAlignment = 16;

struct Work {
  uint32_t phase;  // work comes after all that has a lower phase
  Kernel kernel;
  uint32_t task;
  uint32_t items;
};

struct PackedSample {
  size_t offset = 0;
  size_t size = 0;
  size_t scratch = 0;
  std::vector<Work> work;
  Memory spilled;  // holds it while the packed batch's memory is too small
};

struct Launch {
  Kernel kernel;
  uint32_t tiles;
  Offset entries;
  uint32_t count;
};

struct Manifest {
  size_t size = 0;
  size_t scratch = 0;
  std::vector<Launch> launches;
};

// Threads may fill different slots at once. Everything else needs them to be done.
class PackedBatch {
 public:
  explicit PackedBatch(size_t slots);

  PackedSample& operator[](size_t slot) { return samples_[slot]; }
  bool has_room(size_t size) const { return used_ + size <= kPackedBatchBytes; }
  // Reserves a packed sample's bytes, and returns where to write them.
  uint8_t* claim(PackedSample& packed_sample, size_t size);
  void clear();

  size_t size() const;
  // Moves the batch into memory that the caller owns, which should have size() bytes or more.
  void move_to(std::span<uint8_t> memory);

  // Writes the head and launch tables. With `only_check`, launches only look for decode failures.
  Manifest seal(const Head& head, bool only_check);
  // How much of its start has to come back from the GPU, for decode_failed().
  size_t reply_size() const { return sizeof(Head) + samples_.size(); }
  bool decode_failed(size_t slot) const { return memory_[sizeof(Head) + slot] != 0; }

 private:
  std::vector<PackedSample> samples_;
  std::span<uint8_t> memory_;
  std::atomic<size_t> used_;
};

}  // namespace headrace::cuda
