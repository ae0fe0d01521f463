#include "codecs/jpeg/skip_tables.h"

#include "core/errors.h"

namespace headrace::HEADRACE_ISA {
namespace {

using jpeg::Code;
using jpeg::Codebook;

constexpr int kWindow = SkipTables::kWindow;

// One entry skips several symbols only if they cover at most this many coefficients. Closer to the
// block's end than that, a look-up takes one symbol, so that it never runs into the next block.
constexpr int kMostSkipped = 10;

// Codes longer than the window start with this many ones, which an escape entry consumes.
constexpr int kEscapeBits = jpeg::kLongestCode - kWindow;

constexpr uint16_t entry(int bits, uint32_t low) {
  return bits << SkipTables::kPositionShift | low;
}
constexpr uint16_t kEscape = entry(kEscapeBits, SkipTables::kEscaped);
constexpr uint16_t kBadCode = entry(2, SkipTables::kEscaped | SkipTables::kEnded);

uint16_t entry_for(const Code& code, int already_consumed = 0) {
  return code.legal ? entry(code.total() - already_consumed, code.advance) : kBadCode;
}

// May write up to a vector too many, so tables are filled in rising order.
uint16_t* fill(uint16_t* to, int count, uint16_t value) {
  for (int n = 0; n < count; n += kShorts) store(to + n, U16{} + value);
  return to + count;
}

// The AC tables for windows narrower than kWindow. An entry is 0 where no code fits, and a table
// shorter than a vector is repeated to fill one.
class NarrowTables {
 public:
  uint16_t* operator[](int window) { return &entries_[(1 << window) + 2 * kShorts * window]; }
  const uint16_t* operator[](int window) const {
    return &entries_[(1 << window) + 2 * kShorts * window];
  }

 private:
  std::array<uint16_t, (1 << kWindow) + 2 * kShorts * kWindow> entries_;
};

// Fills entries that skip many symbols: the first, plus the narrow table's entry for the remaining
// bits. Returns the end of the entries whose window starts with a whole code.
uint16_t* fill_many(uint16_t* to, int window, const Codebook& book, const NarrowTables& narrow) {
  for (const Code& code : book.codes(window)) {
    const int count = 1 << (window - code.length);
    const int left = window - code.total();
    const uint16_t first = entry_for(code);
    if (left <= 0 || !code.legal || code.advance > kMostSkipped) {
      to = fill(to, count, first);
      continue;
    }
    for (int n = 0; n < count; n += kShorts) {
      const auto rest = load<U16>(narrow[left] + (n & ((1 << left) - 1)));
      const I16 fits =
          as<I16>(rest & (SkipTables::kEnded - 1)) <= shorts(kMostSkipped - code.advance);
      store(to + n, first + (rest & as<U16>(fits)));
    }
    to += count;
  }
  return to;
}

void fill_narrow(NarrowTables& narrow, const Codebook& ac) {
  for (int window = 1; window < kWindow; ++window) {
    uint16_t* table = narrow[window];
    const int size = 1 << window;
    uint16_t* end = fill_many(table, window, ac, narrow);
    fill(end, static_cast<int>(table + size - end), 0);
    for (int n = size; n < kShorts; ++n) table[n] = table[n - size];
  }
}

// Fills the rest of a table, from `end` on, with bad codes and then escapes.
void fill_escapes(uint16_t* table, uint16_t* end) {
  constexpr int kSize = 1 << kWindow;
  uint16_t* escapes = std::max(end, table + kSize - (kSize >> kEscapeBits));
  fill(end, static_cast<int>(escapes - end), kBadCode);
  fill(escapes, static_cast<int>(table + kSize - escapes), kEscape);
}

// Fills the part of a tail table that escapes can reach.
void fill_tails(uint16_t* table, const Codebook& book) {
  constexpr int kFirstEscaped = (1 << jpeg::kLongestCode) - (1 << kWindow);
  const auto whole = book.codes(kWindow);
  const int first =
      whole.empty() ? 0 : (whole.back().bits + 1) << (jpeg::kLongestCode - whole.back().length);
  const auto tails = book.codes().subspan(whole.size());
  if (!tails.empty() && first < kFirstEscaped) throw Declined("irregular Huffman table");
  uint16_t* to = table + std::max(first - kFirstEscaped, 0);
  for (const Code& code : tails) {
    to = fill(to, 1 << (jpeg::kLongestCode - code.length), entry_for(code, kEscapeBits));
  }
  fill(to, static_cast<int>(table + (1 << kWindow) - to), kBadCode);
}

}  // namespace

void SkipTables::build(int slot, const Codebook& dc, const Codebook& ac) {
  const auto table = [&](Table which) { return &entries_[offset(slot, which)]; };
  NarrowTables narrow;
  fill_narrow(narrow, ac);
  fill_escapes(table(kDcMany), fill_many(table(kDcMany), kWindow, dc, narrow));
  fill_escapes(table(kAcMany), fill_many(table(kAcMany), kWindow, ac, narrow));
  uint16_t* to = table(kAcOne);
  for (const Code& code : ac.codes(kWindow)) {
    to = fill(to, 1 << (kWindow - code.length), entry_for(code));
  }
  fill_escapes(table(kAcOne), to);
  fill_tails(table(kDcTail), dc);
  fill_tails(table(kAcTail), ac);
}

void SkipTables::arrange(std::span<const uint8_t> slots) {
  if (std::ranges::count(slots, slots[0]) == std::ssize(slots)) slots = slots.first(1);
  if (std::ranges::equal(slots, std::span(slots_).first(period_))) return;
  period_ = static_cast<uint32_t>(slots.size());
  for (uint32_t block = 0; block < period_; ++block) {
    slots_[block] = slots[block];
    const uint32_t next = (block + 1) % period_;
    for (uint32_t k = 0; k < kEnded; ++k) {
      const uint32_t state = block << kBlockShift | k;
      const Table ac = k + kMostSkipped < jpeg::kBlockValues ? kAcMany : kAcOne;
      nodes_[state] = {offset(slots[block], k == 0 ? kDcMany : ac), 0};
      nodes_[state | kEscaped] = {offset(slots[block], k == 0 ? kDcTail : kAcTail), -kEscaped};
      for (const uint32_t mark : {state | kEnded, state | kEnded | kEscaped}) {
        nodes_[mark] = {offset(slots[next], kDcMany), (next << kBlockShift) - mark};
      }
    }
  }
}

}  // namespace headrace::HEADRACE_ISA
