// What the 32-bit CRCs have in common. A polynomial has its lowest power in the highest bit.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "core/image.h"
#include "core/unaligned.h"

namespace headrace::crc {

// Advances a CRC state over a fixed number of zero bytes. That is linear in the state, so each of
// its four bytes can be looked up separately.
class Advance {
 public:
  Advance(uint32_t polynomial, size_t zero_bytes) noexcept {
    for (size_t bit = 0; bit < 32; ++bit) {
      uint32_t state = 1U << bit;
      for (size_t n = 0; n < 8 * zero_bytes; ++n) state = state >> 1 ^ (state & 1) * polynomial;
      for (size_t byte = 0; byte < 256; ++byte) {
        tables_[bit / 8][byte] ^= (byte >> bit % 8 & 1) * state;
      }
    }
  }

  uint32_t operator()(uint32_t state) const {
    return tables_[0][state & 255] ^ tables_[1][state >> 8 & 255] ^ tables_[2][state >> 16 & 255] ^
           tables_[3][state >> 24];
  }

 private:
  std::array<std::array<uint32_t, 256>, 4> tables_{};
};

// Continues a CRC state without special instructions.
class Tables {
 public:
  explicit Tables(uint32_t polynomial) noexcept
      : by_one_(polynomial, 1), by_four_(polynomial, 4), by_eight_(polynomial, 8) {}

  uint32_t operator()(uint32_t state, Bytes bytes) const {
    for (; bytes.size() >= 8; bytes = bytes.subspan(8)) {
      state = by_eight_(state ^ read_as<uint32_t>(bytes.data())) ^
              by_four_(read_as<uint32_t>(&bytes[4]));
    }
    for (const uint8_t byte : bytes) state = by_one_(state ^ byte);
    return state;
  }

 private:
  Advance by_one_;
  Advance by_four_;
  Advance by_eight_;
};

// Carry-less multiplication of the halves of 16 bytes by these moves them `distance` bytes on.
// "Folding" does that and XORs them into the bytes there, which keeps the CRC of the whole.
constexpr std::array<int64_t, 2> fold_constants(uint32_t polynomial, size_t distance) {
  const auto power_of_x = [&](size_t exponent) {
    uint32_t power = 1U << 31;
    for (size_t n = 0; n < exponent; ++n) power = power >> 1 ^ (power & 1) * polynomial;
    return power;
  };
  return {power_of_x(8 * distance + 31), power_of_x(8 * distance - 33)};
}

}  // namespace headrace::crc
