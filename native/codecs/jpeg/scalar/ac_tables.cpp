#include "codecs/jpeg/scalar/ac_tables.h"

namespace headrace::HEADRACE_ISA {
namespace {

using Entry = RunTable::Entry;

constexpr int kLargestRunSize = 7;  // such values fit a signed byte

bool starts_run(const jpeg::Code& code) {
  return code.size >= 1 && code.size <= kLargestRunSize && code.advance <= RunTable::kLongestRun;
}

// Fills the table for `window` bits. Each entry is its first symbol plus the entry for the
// remaining bits, from a narrower table. The table for n bits starts at narrow[2^n].
void fill_runs(Entry* __restrict table, int window, const jpeg::Codebook& ac,
               const Entry* __restrict narrow) {
  std::fill_n(table, 1 << window, 0);
  for (const jpeg::Code& code : ac.codes(window)) {
    const int left = window - code.total();
    if (left < 0 || !starts_run(code)) continue;
    Entry* to = table + (code.bits << (window - code.length));
    const Entry* rests = narrow + (1 << left);
    const int shift = 8 * code.advance;
    const int64_t room = (RunTable::kLongestRun - code.advance) << 8 | 0xFF;
    for (int raw = 0; raw < 1 << code.size; ++raw) {
      const Entry first = Entry{static_cast<uint8_t>(code.value(raw))} << (8 + shift) |
                          code.advance << 8 | code.total();
      for (int n = 0; n < 1 << left; ++n) {
        const Entry progress = rests[n] & 0xFFFF;
        const Entry rest = progress + ((rests[n] - progress) << shift);
        *to++ = first + (static_cast<int64_t>(progress) <= room ? rest : 0);
      }
    }
  }
}

}  // namespace

void RunTable::build(const jpeg::Codebook& ac) {
  int shortest = kWindow;
  for (const jpeg::Code& code : ac.codes(kWindow)) {
    if (starts_run(code)) shortest = std::min(shortest, code.total());
  }
  std::array<Entry, 1 << (kWindow - 1)> narrow;  // a run's first symbol has two bits or more
  narrow[1] = 0;                                 // the table of no bits
  for (int window = 1; window <= kWindow - shortest; ++window) {
    fill_runs(&narrow[1 << window], window, ac, narrow.data());
  }
  fill_runs(entries_.data(), kWindow, ac, narrow.data());
  entries_.back() = 0;
}

}  // namespace headrace::HEADRACE_ISA
