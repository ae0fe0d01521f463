// The look-up tables for the Huffman codes of one deflate block.
//
// Note [Steps]: the tables form a state machine. A "step" looks the next bits up in one table, and
// the entry says how many bits to skip and which table comes next. A literal is one step. A match
// is two, with each extra bit skipped along with its code. A code too long for a look-up starts
// with 1110 or 1111, since so few codes are that long, and takes one more step for the rest (its
// "tail").
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>

#include "core/errors.h"
#include "core/unaligned.h"

namespace headrace::png {

[[noreturn]] inline void decline_damage() { throw Declined("damaged PNG data"); }

// The bits from `bit` on, from the lowest up. This many are valid.
constexpr int kPeekBits = 57;
inline uint64_t peek(const uint8_t* stream, uint64_t bit) {
  return read_as<uint64_t>(stream + (bit >> 3)) >> (bit & 7);
}

class Codes {
 public:
  static constexpr int kWindow = 11;  // bits in a look-up
  static constexpr uint32_t kEntries = 1 << kWindow;
  static constexpr int kEscapeBits = 4;
  static constexpr int kMostStepBits = kWindow + 13;

  // | next table (3) | flags (3) | literal, or number of the length or distance (8) | bits (16) |
  using Entry = uint32_t;
  static constexpr int kValueShift = 16;
  static constexpr int kSpecialBit = 24;
  static constexpr Entry kSpecial = 1 << kSpecialBit;  // a first step, but not a whole literal
  static constexpr Entry kFirst = 1 << 25;             // of a literal or a match
  static constexpr Entry kStop = 1 << 26;  // the block's end if the value is 0, or else a bad code
  static constexpr int kTableShift = 27;
  // The tables from kTails on are reached by escapes.
  enum Table : uint8_t { kLiterals, kDistances, kTails, kOtherTails, kDistanceTails, kTables };

  static uint32_t bits(Entry entry) { return entry & 0xFF; }
  static uint8_t value(Entry entry) { return entry >> kValueShift; }
  static uint32_t next_table(Entry entry) { return entry >> kTableShift; }

  void build_fixed();
  // Reads a block's code lengths, and returns the position after them. Throws Declined.
  uint64_t build_dynamic(const uint8_t* stream, uint64_t position);

  Entry look_up(uint32_t table, uint64_t window) const {
    return entries_[size_t{table} * kEntries + (window & (kEntries - 1))];
  }

 private:
  void build(std::span<const uint8_t> lengths, size_t literal_count);

  alignas(64) std::array<Entry, size_t{kTables} * kEntries> entries_{};
  bool is_fixed_ = false;
};

// What the number of a length or a distance stands for.
struct Amount {
  uint16_t base;
  uint16_t extra_bits;

  // `window` starts at the entry's code.
  size_t read(Codes::Entry entry, uint64_t window) const {
    return base + ((window & ((uint64_t{1} << Codes::bits(entry)) - 1)) >>
                   (Codes::bits(entry) - extra_bits));
  }
};

// After the first 2 * kPerPower, there are kPerPower numbers for each power of two.
template <size_t kCount, int kPerPower>
constexpr std::array<Amount, kCount> amounts_from(int base) {
  std::array<Amount, kCount> amounts{};
  for (size_t n = 0; n < kCount; ++n) {
    const int extra_bits = std::max(static_cast<int>(n) / kPerPower - 1, 0);
    amounts[n] = {static_cast<uint16_t>(base), static_cast<uint16_t>(extra_bits)};
    base += 1 << extra_bits;
  }
  return amounts;
}

constexpr int kLongestMatch = 258;
inline constexpr auto kDistanceAmounts = amounts_from<30, 2>(1);
inline constexpr auto kLengthAmounts = [] {
  auto amounts = amounts_from<29, 4>(3);
  amounts.back() = {kLongestMatch, 0};
  return amounts;
}();

}  // namespace headrace::png
