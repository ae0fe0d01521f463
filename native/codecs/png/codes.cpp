#include "codecs/png/codes.h"

#include <cstring>

namespace headrace::png {
namespace {

using Entry = Codes::Entry;

constexpr int kLongestCode = 15;
constexpr size_t kEndOfBlock = 256;
constexpr size_t kLiteralSymbols =
    288;  // with the lengths; two of these and two distances are unused
constexpr size_t kDistanceSymbols = 32;
constexpr Entry kBadCode = Codes::kStop | 1 << Codes::kValueShift;

constexpr Entry leading_to(uint32_t table) { return table << Codes::kTableShift; }

// Each symbol's entry, less the length of its code.
constexpr auto kLiteralEntries = [] {
  std::array<Entry, kLiteralSymbols> entries{};
  entries.fill(kBadCode | Codes::kSpecial | Codes::kFirst);
  for (Entry n = 0; n < kEndOfBlock; ++n) entries[n] = Codes::kFirst | n << Codes::kValueShift;
  entries[kEndOfBlock] = Codes::kStop | Codes::kSpecial | Codes::kFirst;
  for (Entry n = 0; n < kLengthAmounts.size(); ++n) {
    entries[kEndOfBlock + 1 + n] = leading_to(Codes::kDistances) | Codes::kSpecial | Codes::kFirst |
                                   n << Codes::kValueShift | kLengthAmounts[n].extra_bits;
  }
  return entries;
}();

constexpr auto kDistanceEntries = [] {
  std::array<Entry, kDistanceSymbols> entries{};
  entries.fill(kBadCode);
  for (Entry n = 0; n < kDistanceAmounts.size(); ++n)
    entries[n] = n << Codes::kValueShift | kDistanceAmounts[n].extra_bits;
  return entries;
}();

constexpr auto kReversedBytes = [] {
  std::array<uint8_t, 256> reversed{};
  for (size_t byte = 1; byte < reversed.size(); ++byte)
    reversed[byte] = reversed[byte / 2] / 2 | byte << 7;
  return reversed;
}();

// A code's first bit is its highest, but comes lowest in the stream.
uint32_t as_read(uint32_t code, int length) {
  return (kReversedBytes[code & 0xFF] << 8 | kReversedBytes[code >> 8]) >> (16 - length);
}

// The symbols of one code, in the order of their codes.
class Canonical {
 public:
  // As zlib does, this refuses a code with gaps, unless it has at most one symbol, of one bit.
  explicit Canonical(std::span<const uint8_t> lengths) {
    for (const uint8_t length : lengths) ++counts_[length];
    std::array<uint16_t, kLongestCode + 1> places{};
    uint32_t taken = 0;
    uint16_t count = 0;
    for (int length = 1; length <= kLongestCode; ++length) {
      places[length] = count;
      count += counts_[length];
      taken = 2 * taken + counts_[length];
    }
    is_complete_ = taken == 1 << kLongestCode;
    if (!is_complete_ && (count > 1 || count != counts_[1])) decline_damage();
    places[0] = count;
    for (size_t symbol = 0; symbol < lengths.size(); ++symbol)
      symbols_[places[lengths[symbol]]++] = symbol;
  }

  bool is_complete() const { return is_complete_; }

  // Fills a table of `window` bits, and calls `add_long(code, length, symbol)` for longer codes. A
  // table for one more bit is the one so far twice over, with the codes of that length added.
  template <class EntryOf, class AddLong>
  void fill(Entry* table, int window, Entry unused, EntryOf entry_of, AddLong add_long) const {
    table[0] = unused;
    const uint16_t* symbol = symbols_.data();
    uint32_t code = 0;
    for (int length = 1; length <= kLongestCode; ++length, code *= 2) {
      if (length <= window) std::copy_n(table, 1 << (length - 1), table + (1 << (length - 1)));
      for (const uint16_t* end = symbol + counts_[length]; symbol < end; ++symbol, ++code) {
        if (length <= window) {
          table[as_read(code, length)] = entry_of(*symbol) + length;
        } else {
          add_long(as_read(code, length), length, entry_of(*symbol));
        }
      }
    }
  }

 private:
  std::array<uint16_t, kLongestCode + 1> counts_{};
  std::array<uint16_t, kLiteralSymbols> symbols_;
  bool is_complete_;
};

}  // namespace

void Codes::build(std::span<const uint8_t> lengths, size_t literal_count) {
  const auto fill = [&](Table which, std::span<const uint8_t> own, std::span<const Entry> entries,
                        Entry first_step) {
    Entry* table = &entries_[size_t{which} * kEntries];
    const auto add_long = [&](uint32_t code, int length, Entry entry) {
      const uint32_t tails = which == kDistances ? kDistanceTails
                             : (code & 8) != 0   ? kTails
                                                 : kOtherTails;
      table[code % kEntries] = leading_to(tails) | first_step | kEscapeBits;
      length -= kEscapeBits;
      for (code >>= kEscapeBits; code < kEntries; code += 1 << length) {
        entries_[tails * kEntries + code] = (entry & ~first_step) + length;
      }
    };
    Canonical(own).fill(
        table, kWindow, kBadCode | first_step, [&](size_t symbol) { return entries[symbol]; },
        add_long);
  };
  fill(kLiterals, lengths.first(literal_count), kLiteralEntries, kFirst | kSpecial);
  fill(kDistances, lengths.subspan(literal_count), kDistanceEntries, 0);
}

void Codes::build_fixed() {
  if (is_fixed_) return;
  std::array<uint8_t, kLiteralSymbols + kDistanceSymbols> lengths;
  for (size_t n = 0; n < lengths.size(); ++n) {
    lengths[n] = n < 144 ? 8 : n < 256 ? 9 : n < 280 ? 7 : n < kLiteralSymbols ? 8 : 5;
  }
  build(lengths, kLiteralSymbols);
  is_fixed_ = true;
}

uint64_t Codes::build_dynamic(const uint8_t* stream, uint64_t position) {
  is_fixed_ = false;
  const auto take = [&](int count) -> size_t {
    position += count;
    return peek(stream, position - count) & ((1U << count) - 1);
  };
  const size_t literal_count = take(5) + kEndOfBlock + 1;
  const size_t distance_count = take(5) + 1;
  if (literal_count > kLiteralSymbols - 2 || distance_count > kDistanceSymbols - 2)
    decline_damage();

  // The code lengths have a Huffman code of their own.
  constexpr std::array<uint8_t, 19> kOrder = {16, 17, 18, 0, 8,  7, 9,  6, 10, 5,
                                              11, 4,  12, 3, 13, 2, 14, 1, 15};
  constexpr int kShortWindow = 7;
  std::array<uint8_t, kOrder.size()> short_lengths{};
  for (const uint8_t symbol : std::span(kOrder).first(take(4) + 4)) short_lengths[symbol] = take(3);
  const Canonical short_code(short_lengths);
  if (!short_code.is_complete()) decline_damage();
  std::array<Entry, 1 << kShortWindow> table;
  short_code.fill(
      table.data(), kShortWindow, 0, [](Entry symbol) { return symbol << kValueShift; },
      [](auto...) {});

  std::array<uint8_t, kLiteralSymbols + kDistanceSymbols> lengths;
  const size_t count = literal_count + distance_count;
  uint64_t quick = peek(stream, position);
  for (size_t done = 0; done < count;) {
    const Entry entry = table[quick % table.size()];
    quick = peek(stream, position) >> bits(entry);
    position += bits(entry);
    const uint8_t symbol = value(entry);
    if (symbol <= kLongestCode) {
      lengths[done++] = symbol;
      continue;
    }
    const size_t repeats = symbol == 16 ? take(2) + 3 : symbol == 17 ? take(3) + 3 : take(7) + 11;
    if (done + repeats > count || (symbol == 16 && done == 0)) decline_damage();
    std::memset(&lengths[done], symbol == 16 ? lengths[done - 1] : 0, repeats);
    done += repeats;
    quick = peek(stream, position);
  }
  if (lengths[kEndOfBlock] == 0) decline_damage();
  build(std::span(lengths).first(count), literal_count);
  return position;
}

}  // namespace headrace::png
