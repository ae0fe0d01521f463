// A look-up table that turns one code into its value.
#pragma once

#include <array>
#include <cstdint>

#include "codecs/jpeg/bitstream.h"
#include "codecs/jpeg/codebook.h"
#include "kernels/simd.h"

namespace headrace::HEADRACE_ISA {

// How to decode one symbol. A JPEG value is its raw bits, less a constant if the first of them is
// 0. So once the code and that bit are known, the value is all the symbol's bits plus a bias.
struct Symbol {
  // bias << 16 | coefficients covered << 8 | bits consumed; 0 means "too long for the table"
  uint32_t word = 0;

  static Symbol of(const jpeg::Code& code, bool positive) {
    const int direction = code.advance == jpeg::kBlockValues ? 1 : static_cast<int>(positive) - 1;
    const int bias = ((1 << code.size) - 1) * direction - (code.bits << code.size);
    return {static_cast<uint32_t>(bias) << 16 | code.advance << 8 | code.total()};
  }
  // Finds the symbol at the top of `window` in the Codebook, which is slower than the table.
  template <int kShortest>
  [[gnu::noinline]] static Symbol find(const jpeg::Codebook& book, uint64_t window) {
    const jpeg::Code& code = book.match(window, kShortest);
    return of(code, (window << code.length) >> 63 != 0);
  }
  // The same for bits that no walk has checked. Throws Declined.
  template <int kShortest>
  [[gnu::noinline]] static Symbol find_checked(const jpeg::Codebook& book, uint64_t window) {
    const jpeg::Code* code = book.checked_match(window, kShortest);
    if (code == nullptr) decline_damage();
    return of(*code, (window << code->length) >> 63 != 0);
  }

  uint32_t bits() const { return word & 0xFF; }
  uint32_t advance() const { return word >> 8 & 0xFF; }
  uint32_t progress() const { return word & 0xFFFF; }
  int16_t value(uint64_t window) const {
    return static_cast<int16_t>((window >> (-word & 63)) + (word >> 16));
  }
};

template <int kWindow>
class SymbolTable {
 public:
  void build(const jpeg::Codebook& book) {
    Symbol* to = entries_.data();
    const auto fill = [&](ptrdiff_t count, Symbol symbol) {
      for (int n = 0; n < count; n += kInts) store(to + n, U32{} + symbol.word);
      to += count;
    };
    for (const jpeg::Code& code : book.codes(kWindow - 1)) {
      for (const bool positive : {false, true}) {
        fill(1 << (kWindow - 1 - code.length), code.legal ? Symbol::of(code, positive) : Symbol{});
      }
    }
    fill(&entries_[1 << kWindow] - to, Symbol{});
  }

  const Symbol& operator[](uint64_t window) const { return entries_[window >> (64 - kWindow)]; }

 private:
  std::array<Symbol, (1 << kWindow) + kInts> entries_;  // filled in whole vectors
};

}  // namespace headrace::HEADRACE_ISA
