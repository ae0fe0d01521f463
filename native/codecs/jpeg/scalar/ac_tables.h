// The look-up tables that turn AC codes into coefficients.
#pragma once

#include <array>
#include <cstdint>

#include "codecs/jpeg/codebook.h"
#include "codecs/jpeg/symbol_table.h"

namespace headrace::HEADRACE_ISA {

// For each window, the coefficients of all the whole symbols at its start, ready to be copied,
// zeros included. An entry passes nothing if the first symbol is long, large or the block's end.
class RunTable {
 public:
  static constexpr int kWindow = 11;
  static constexpr int kLongestRun = 6;

  // A signed byte for each coefficient << 16 | coefficients passed << 8 | bits passed
  using Entry = uint64_t;

  void build(const jpeg::Codebook& ac);
  const Entry* operator[](uint64_t window) const { return &entries_[window >> (64 - kWindow)]; }

 private:
  std::array<Entry, (1 << kWindow) + 1> entries_;  // the last entry's run is read as 8 bytes too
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
