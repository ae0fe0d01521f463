// A Huffman table for a progressive scan, whose codes are checked as they are read.
#pragma once

#include "codecs/jpeg/symbol_table.h"

namespace headrace::HEADRACE_ISA {

class CheckedSymbols {
 public:
  static constexpr int kWindow = 10;

  // Both throw Declined.
  void build(const jpeg::HuffmanSpec& spec, jpeg::Codebook::Kind kind, int largest_ac_size = 0) {
    book_.build(spec, kind, largest_ac_size);
    table_.build(book_);
  }
  // The first kWindow bits of `quick` are those of `window`, and may be ready sooner.
  Symbol find(uint64_t quick, uint64_t window) const {
    const Symbol symbol = table_[quick];
    if (symbol.word != 0) [[likely]]
      return symbol;
    return Symbol::find_checked<kWindow>(book_, window);
  }

  // The same, with the symbol's advance() loaded on its own, which is sooner than taking it out.
  Symbol find(uint64_t quick, uint64_t window, uint64_t& advance) const {
    advance = reinterpret_cast<const uint8_t*>(&table_[quick])[1];
    if (advance != 0) [[likely]]
      return table_[quick];
    const Symbol symbol = Symbol::find_checked<kWindow>(book_, window);
    advance = symbol.advance();
    return symbol;
  }

 private:
  SymbolTable<kWindow> table_;
  jpeg::Codebook book_;
};

}  // namespace headrace::HEADRACE_ISA
