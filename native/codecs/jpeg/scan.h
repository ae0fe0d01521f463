// A sequential scan with an index of its blocks, which makes each of them decodable on its own.
#pragma once

#include <array>
#include <cstdint>

#include "codecs/jpeg/bitstream.h"
#include "codecs/jpeg/header.h"
#include "codecs/jpeg/skip_tables.h"
#include "codecs/jpeg/symbol_table.h"
#include "codecs/jpeg/walk.h"
#include "core/memory.h"
#include "core/stopwatch.h"

namespace headrace::HEADRACE_ISA {

class Scan {
 public:
  static constexpr int kDcWindow = 9;

  // The look-up tables for one pair of Huffman tables, which components may share. Files from one
  // encoder often have the same pair, so a slot is rebuilt only when its pair changes.
  struct Slot {
    bool built = false;
    jpeg::HuffmanSpec dc;
    jpeg::HuffmanSpec ac;
    jpeg::Codebook dc_book;
    jpeg::Codebook ac_book;
    SymbolTable<kDcWindow> dc_symbols;
  };

  // Indexes the blocks from the first of these MCUs to the last. Throws Declined.
  void index(const jpeg::ScanHeader& scan, Rect mcus, Stopwatch& stopwatch);

  const uint8_t* stream() const { return bits_.data(); }
  size_t slot_number(int member) const { return slot_of_[member]; }
  const Slot& slot(int member) const { return slots_[slot_of_[member]]; }

  // Arrays that begin at `block`, in scan order. After the last start comes that block's end.
  const uint32_t* ac_starts(size_t block) const { return starts_.data() + (block - first_block_); }
  const int16_t* dcs(size_t block) const { return dcs_.data() + (block - first_block_); }

 private:
  void build_tables(const jpeg::ScanHeader& scan);
  void walk(const jpeg::ScanHeader& scan, size_t end_block);
  void sum_dc(const jpeg::ScanHeader& scan, size_t blocks);

  Bitstream bits_;
  std::array<Slot, jpeg::kMaxComponents> slots_;
  std::array<uint8_t, jpeg::kMaxComponents> slot_of_{};
  SkipTables skip_tables_;
  Walkers walkers_;
  size_t first_block_ = 0;
  Scratch<uint32_t> starts_;
  Scratch<int16_t> dcs_;
};

}  // namespace headrace::HEADRACE_ISA
