// The DC values of a progressive JPEG. Its components may share these scans, so they are read
// first.
#pragma once

#include <array>
#include <vector>

#include "codecs/jpeg/cover.h"
#include "codecs/jpeg/progressive/symbols.h"

namespace headrace::HEADRACE_ISA {

class DcScans {
 public:
  // Throws Declined.
  void decode(const jpeg::Header& header, const jpeg::Cover& cover);
  // Those of the cover's blocks, row by row.
  const int16_t* values(int component) const { return values_[component].data(); }

 private:
  void read_differences(const jpeg::ScanHeader& scan, size_t blocks);
  void read_bits(const jpeg::ScanHeader& scan, size_t blocks);
  void add_to_values(const jpeg::ScanHeader& scan, const jpeg::Member& member, Rect blocks);

  Bitstream bits_;
  std::array<CheckedSymbols, jpeg::kMaxComponents> symbols_;
  Scratch<uint16_t> in_scan_order_;
  std::vector<uint32_t> columns_;
  std::array<Scratch<int16_t>, jpeg::kMaxComponents> values_;
};

}  // namespace headrace::HEADRACE_ISA
