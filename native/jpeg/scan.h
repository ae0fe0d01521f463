// A scan with an index of its blocks, which makes each of them decodable on its own.
#pragma once

#include <array>
#include <cstdint>

#include "core/memory.h"
#include "core/stopwatch.h"
#include "jpeg/bitstream.h"
#include "jpeg/header.h"
#include "jpeg/skip_tables.h"
#include "jpeg/value_tables.h"
#include "jpeg/walk.h"

namespace headrace::HEADRACE_LEVEL {

class Scan {
 public:
  // Indexes the blocks of the MCUs from `first_mcu` up to `end_mcu`. Throws Declined.
  void index(const jpeg::Header& header, size_t first_mcu, size_t end_mcu, Stopwatch& stopwatch);

  const uint8_t* stream() const { return bits_.data(); }
  const ValueTables& tables(int component) const { return slots_[slot_of_[component]].values; }

  // Blocks are numbered in the order of the scan.
  uint32_t ac_start(size_t block) const { return starts_.data()[block - first_block_]; }
  int16_t dc(size_t block) const { return dcs_.data()[block - first_block_]; }

 private:
  // The tables of the components that share a pair of Huffman tables. Files from one encoder often
  // have the same, so they are built only when they change.
  struct Slot {
    bool built = false;
    jpeg::HuffmanSpec dc;
    jpeg::HuffmanSpec ac;
    ValueTables values;
  };

  void build_tables(const jpeg::Header& header);
  void walk(const jpeg::Header& header, size_t end_block);
  void sum_dc(const jpeg::Header& header, size_t blocks);

  Bitstream bits_;
  std::array<Slot, jpeg::kMaxComponents> slots_;
  std::array<uint8_t, jpeg::kMaxComponents> slot_of_{};
  SkipTables skip_tables_;
  Walkers walkers_;
  size_t first_block_ = 0;
  Scratch<uint32_t> starts_;
  Scratch<int16_t> dcs_;
};

}  // namespace headrace::HEADRACE_LEVEL
