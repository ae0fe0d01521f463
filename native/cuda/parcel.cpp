#include "cuda/parcel.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <stdexcept>

namespace headrace::cuda {
namespace {

using Turns = std::map<std::pair<uint32_t, Kernel>, std::vector<Entry>>;

// Finding its task costs a thread about as much as a pixel does, so it makes several. A block, or a
// pixel of a large reduction, is work enough.
uint32_t tile_items(Kernel kernel) {
  const bool heavy = kernel == Kernel::decode_blocks || kernel == Kernel::reduce_pixels;
  return heavy ? kTileThreads : 8 * kTileThreads;
}

// Appends a launch for each kernel of each turn.
void add_launches(Turns& turns, uint8_t* parcel, Manifest& manifest) {
  for (auto& [turn, entries] : turns) {
    uint32_t tiles = 0;
    for (Entry& entry : entries) {
      entry.first_tile = tiles;
      tiles += divide_up<uint32_t>(entry.items, entry.tile_items);
    }
    manifest.launches.push_back(
        {turn.second, tiles, manifest.size, static_cast<uint32_t>(entries.size())});
    std::memcpy(parcel + manifest.size, entries.data(), entries.size() * sizeof(Entry));
    manifest.size += entries.size() * sizeof(Entry);
  }
  turns.clear();
}

}  // namespace

Parcel::Parcel(size_t slots) : packets_(slots) { clear(); }

void Parcel::clear() {
  for (Packet& packet : packets_) packet = {};
  used_ = round_up(reply_size(), kAlignment);
}

uint8_t* Parcel::claim(Packet& packet, size_t size) {
  const size_t offset = used_.fetch_add(round_up(size, kAlignment));
  const bool fits = offset + size <= memory_.size();
  if (!fits) packet.spilled = Memory(size);
  packet.offset = offset;
  packet.size = size;
  return fits ? &memory_[offset] : packet.spilled.data();
}

size_t Parcel::size() const {
  size_t size = used_;
  for (const Packet& packet : packets_) size += packet.work.size() * sizeof(Entry);
  return size;
}

void Parcel::move_to(std::span<uint8_t> memory) {
  for (const Packet& packet : packets_) {
    if (packet.offset + packet.size > memory.size()) throw std::logic_error("too little memory");
  }
  for (Packet& packet : packets_) {
    if (packet.size == 0) continue;
    const uint8_t* from =
        packet.spilled.size() > 0 ? packet.spilled.data() : &memory_[packet.offset];
    std::memcpy(&memory[packet.offset], from, packet.size);
    packet.spilled = {};
  }
  memory_ = memory;
}

Manifest Parcel::seal(const Head& head, bool only_check) {
  if (size() > memory_.size()) throw std::logic_error("too little memory");
  std::memcpy(memory_.data(), &head, sizeof head);
  std::memset(memory_.data() + sizeof head, 0, packets_.size());
  Manifest manifest{used_, 0, {}};
  Turns turns;
  size_t scratch = 0;
  for (uint32_t slot = 0; slot < packets_.size(); ++slot) {
    const Packet& packet = packets_[slot];
    if (scratch + packet.scratch > kScratchBytes) {
      add_launches(turns, memory_.data(), manifest);
      scratch = 0;
    }
    for (const Work& work : packet.work) {
      if (only_check && work.kernel != Kernel::decode_blocks) continue;
      turns[{work.turn, work.kernel}].push_back(
          {packet.offset, scratch, work.task, slot, 0, work.items, tile_items(work.kernel)});
    }
    scratch += packet.scratch;
    manifest.scratch = std::max(manifest.scratch, scratch);
  }
  add_launches(turns, memory_.data(), manifest);
  return manifest;
}

}  // namespace headrace::cuda
