// The look-up tables that turn AC codes into coefficients.
#pragma once

#include <array>
#include <cstdint>

#include "codecs/jpeg/codebook.h"
#include "codecs/jpeg/symbol_table.h"

namespace headrace::HEADRACE_ISA {

// For each window, a "run": the coefficients of the whole symbols at its start, zeros included,
// ready to copy. The run is empty if the first symbol is long, large or the block's end.
class RunTable {
 public:
  static constexpr int kWindow = 11;
  static constexpr int kLongestRun = 6;

  // A signed byte for each coefficient << 16 | coefficients covered << 8 | bits consumed
  using Entry = uint64_t;

  void build(const jpeg::Codebook& ac);
  const Entry* operator[](uint64_t window) const { return &entries_[window >> (64 - kWindow)]; }

 private:
  std::array<Entry, (1 << kWindow) + 1> entries_;  // one spare: runs are read as 8 bytes
};

struct AcTables {
  static constexpr int kWindow = 11;

  SymbolTable<kWindow> symbols;
  RunTable runs;

  void build(const jpeg::Codebook& book) {
    symbols.build(book);
    runs.build(book);
  }
};

}  // namespace headrace::HEADRACE_ISA
