#include "codecs/jpeg/codebook.h"

#include "core/errors.h"

namespace headrace::jpeg {
namespace {

constexpr uint8_t kEndOfBlock = 0x00;
constexpr uint8_t kSixteenZeros = 0xF0;

Code describe(uint8_t symbol, Codebook::Kind kind, int largest_ac_size) {
  const uint8_t size = symbol & 15;
  if (kind == Codebook::Kind::dc) {
    if (symbol != size) throw Declined("irregular Huffman table");
    return {0, 0, size, 1, size <= kLargestDcSize};
  }
  const uint8_t run = symbol >> 4;
  const bool may_end_many = kind == Codebook::Kind::progressive_ac && symbol != kSixteenZeros;
  if (symbol == kEndOfBlock || (size == 0 && may_end_many)) return {0, 0, run, kBlockValues, true};
  const auto advance = static_cast<uint8_t>(run + 1);
  return {0, 0, size, advance, size == 0 ? symbol == kSixteenZeros : size <= largest_ac_size};
}

}  // namespace

void Codebook::build(const HuffmanSpec& spec, Kind kind, int largest_ac_size) {
  uint32_t count = 0;
  uint32_t bits = 0;
  for (int length = 1; length <= kLongestCode; ++length, bits *= 2) {
    for (int n = 0; n < spec.counts[length - 1]; ++n, ++count, ++bits) {
      codes_[count] = describe(spec.symbols[count], kind, largest_ac_size);
      codes_[count].bits = static_cast<uint16_t>(bits);
      codes_[count].length = static_cast<uint8_t>(length);
    }
    if (bits >= 1U << length) throw Declined("irregular Huffman table");  // no code is all ones
    up_to_[length] = count;
    ends_[length] = bits;
  }
}

}  // namespace headrace::jpeg
