// One AC scan of a progressive JPEG, decoded a row of blocks at a time.
//
// Note [Masks]: a scan that refines has a correction bit for each coefficient that is not zero yet,
// and its runs count only the zeros. So reading it takes one fact about each coefficient: a 64-bit
// mask for a block. With a list of the mask's zeros, one look-up finds where a run ends, and that
// tells how many correction bits lie on the way. They are taken in one read, and only the wanted
// blocks ever have them spread over their coefficients.
#pragma once

#include <cstdint>
#include <span>

#include "codecs/jpeg/progressive/symbols.h"

namespace headrace::HEADRACE_ISA {

struct BlockRow {
  std::span<uint64_t> masks;  // of all its blocks: bit k says that coefficient k is not zero
  int left = 0;               // the wanted blocks
  int right = 0;
  int16_t* coefficients = nullptr;  // theirs, in zigzag order
};

// The mask of the coefficients that a scan has.
inline uint64_t band_of(const jpeg::ScanHeader& scan) {
  return ~uint64_t{0} << scan.first & ~uint64_t{0} >> (jpeg::kBlockValues - 1 - scan.last);
}

// Both functions throw Declined.
class AcScan {
 public:
  void open(const jpeg::ScanHeader& scan);
  // A damaged scan may write up to 16 coefficients past the row's last block.
  void decode(const BlockRow& row);

 private:
  static constexpr size_t kMostBlocks = 64;  // in one call of the next two

  // These go on through some blocks. Without kWanted, they need no coefficients.
  template <bool kWanted>
  void begin(std::span<uint64_t> masks, int16_t* coefficients);
  template <bool kWanted>
  void refine(std::span<uint64_t> masks, int16_t* coefficients);

  const jpeg::ScanHeader* scan_ = nullptr;
  Bitstream bits_;
  CheckedSymbols symbols_;
  size_t next_interval_ = 0;
  size_t blocks_left_ = 0;  // in this interval
  uint64_t position_ = 0;
  uint64_t end_ = 0;
  size_t ended_ = 0;  // how many of the next blocks have no symbols
};

}  // namespace headrace::HEADRACE_ISA
