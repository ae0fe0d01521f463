#include "backends/cuda/packed_batch.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <stdexcept>

namespace headrace::cuda {
namespace {

using Phases = std::map<std::pair<uint32_t, Kernel>, std::vector<Entry>>;

// Finding its task costs a GPU thread about as much as one pixel, so each thread makes several. One
// JPEG block, or one pixel of a large reduction, is enough work by itself.
uint32_t tile_items(Kernel kernel) {
  const bool heavy = kernel == Kernel::decode_blocks || kernel == Kernel::reduce_pixels;
  return heavy ? kTileThreads : 8 * kTileThreads;
}

// Appends a launch for each kernel of each phase.
void add_launches(Phases& phases, uint8_t* packed_batch, Manifest& manifest) {
  for (auto& [phase, entries] : phases) {
    uint32_t tiles = 0;
    for (Entry& entry : entries) {
      entry.first_tile = tiles;
      tiles += divide_up<uint32_t>(entry.items, entry.tile_items);
    }
    manifest.launches.push_back(
        {phase.second, tiles, manifest.size, static_cast<uint32_t>(entries.size())});
    std::memcpy(packed_batch + manifest.size, entries.data(), entries.size() * sizeof(Entry));
    manifest.size += entries.size() * sizeof(Entry);
  }
  phases.clear();
}

}  // namespace

PackedBatch::PackedBatch(size_t slots) : samples_(slots) { clear(); }

void PackedBatch::clear() {
  for (PackedSample& packed_sample : samples_) packed_sample = {};
  used_ = round_up(reply_size(), kAlignment);
}

uint8_t* PackedBatch::claim(PackedSample& packed_sample, size_t size) {
  const size_t offset = used_.fetch_add(round_up(size, kAlignment));
  const bool fits = offset + size <= memory_.size();
  if (!fits) packed_sample.spilled = Memory(size);
  packed_sample.offset = offset;
  packed_sample.size = size;
  return fits ? &memory_[offset] : packed_sample.spilled.data();
}

size_t PackedBatch::size() const {
  size_t size = used_;
  for (const PackedSample& packed_sample : samples_)
    size += packed_sample.work.size() * sizeof(Entry);
  return size;
}

void PackedBatch::move_to(std::span<uint8_t> memory) {
  for (const PackedSample& packed_sample : samples_) {
    if (packed_sample.offset + packed_sample.size > memory.size())
      throw std::logic_error("too little memory");
  }
  for (PackedSample& packed_sample : samples_) {
    if (packed_sample.size == 0) continue;
    const uint8_t* from = packed_sample.spilled.size() > 0 ? packed_sample.spilled.data()
                                                           : &memory_[packed_sample.offset];
    std::memcpy(&memory[packed_sample.offset], from, packed_sample.size);
    packed_sample.spilled = {};
  }
  memory_ = memory;
}

Manifest PackedBatch::seal(const Head& head, bool only_check) {
  if (size() > memory_.size()) throw std::logic_error("too little memory");
  std::memcpy(memory_.data(), &head, sizeof head);
  std::memset(memory_.data() + sizeof head, 0, samples_.size());
  Manifest manifest{used_, 0, {}};
  Phases phases;
  size_t scratch = 0;
  for (uint32_t slot = 0; slot < samples_.size(); ++slot) {
    const PackedSample& packed_sample = samples_[slot];
    if (scratch + packed_sample.scratch > kScratchBytes) {
      add_launches(phases, memory_.data(), manifest);
      scratch = 0;
    }
    for (const Work& work : packed_sample.work) {
      if (only_check && work.kernel != Kernel::decode_blocks) continue;
      phases[{work.phase, work.kernel}].push_back(
          {packed_sample.offset, scratch, work.task, slot, 0, work.items, tile_items(work.kernel)});
    }
    scratch += packed_sample.scratch;
    manifest.scratch = std::max(manifest.scratch, scratch);
  }
  add_launches(phases, memory_.data(), manifest);
  return manifest;
}

}  // namespace headrace::cuda
