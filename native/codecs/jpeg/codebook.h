// A Huffman table as a list of codes, from which the fast look-up tables are built.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "codecs/jpeg/header.h"

namespace headrace::jpeg {

constexpr int kLongestCode = 16;
constexpr int kLargestAcSize = 10;
constexpr int kLargestDcSize = 11;

// A code, and what its symbol says about the value whose bits follow it.
struct Code {
  uint16_t bits;
  uint8_t length;
  uint8_t size;     // of the value, in bits
  uint8_t advance;  // coefficients covered, the value included; kBlockValues ends the block
  bool legal;       // in an 8-bit JPEG, and in this kind of scan

  int total() const { return length + size; }
  // The value that `size` raw bits stand for.
  int value(int raw) const {
    return size == 0 || raw >> (size - 1) != 0 ? raw : raw + 1 - (1 << size);
  }
};

class Codebook {
 public:
  enum class Kind : uint8_t { dc, ac, progressive_ac };

  // Throws Declined if libjpeg would refuse the table. In a progressive scan, the value after a
  // block's end is the number of further blocks that have nothing new.
  void build(const HuffmanSpec& spec, Kind kind, int largest_ac_size = kLargestAcSize);

  // In rising order of both length and bits.
  std::span<const Code> codes() const { return {codes_.data(), up_to_[kLongestCode]}; }
  std::span<const Code> codes(int longest) const { return {codes_.data(), up_to_[longest]}; }

  // The code at the top of `window`, which must be a legal one.
  const Code& match(uint64_t window, int shortest) const {
    int length = shortest;
    // Counts without branching, since a processor can't predict where a search would stop.
    for (int n = shortest; n < kLongestCode; ++n) length += window >> (64 - n) >= ends_[n] ? 1 : 0;
    return codes_[(up_to_[length] - (ends_[length] - (window >> (64 - length)))) % codes_.size()];
  }

  // The same for any bits. Returns null unless they start with a legal code.
  const Code* checked_match(uint64_t window, int shortest) const {
    const Code& code = match(window, shortest);
    const bool is_ours = &code < codes_.data() + up_to_[kLongestCode];
    return is_ours && code.legal && window >> (64 - code.length) == code.bits ? &code : nullptr;
  }

 private:
  std::array<Code, 256> codes_{};
  std::array<uint32_t, kLongestCode + 1> up_to_{};  // how many codes have at most this length
  std::array<uint32_t, kLongestCode + 1> ends_{};   // one more than the last code of this length
};

}  // namespace headrace::jpeg
