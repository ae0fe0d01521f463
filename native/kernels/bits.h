// Tables of the bits of a byte.
#pragma once

#include <array>
#include <bit>
#include <cstdint>

namespace headrace {

// For each byte, the positions of its set bits.
inline constexpr auto kSetBits = [] {
  std::array<std::array<uint8_t, 8>, 256> table{};
  for (int byte = 0; byte < 256; ++byte) {
    for (uint8_t bit = 0, count = 0; bit < 8; ++bit) {
      if ((byte >> bit & 1) != 0) table[byte][count++] = bit;
    }
  }
  return table;
}();

// How many those are. SSE2 has no instruction for it.
inline constexpr auto kBitCounts = [] {
  std::array<uint8_t, 256> table{};
  for (unsigned byte = 0; byte < 256; ++byte) table[byte] = std::popcount(byte);
  return table;
}();

}  // namespace headrace
