#include "codecs/jpeg/codebook.h"

#include "core/errors.h"

namespace headrace::jpeg {
namespace {

constexpr uint8_t kEndOfBlock = 0x00;
constexpr uint8_t kSixteenZeros = 0xF0;

Code describe(uint8_t symbol, Codebook::Kind kind) {
  const uint8_t size = symbol & 15;
  if (kind == Codebook::Kind::dc) {
    if (symbol != size) throw Declined("irregular Huffman table");
    return {0, 0, size, 1, size <= kLargestDcSize};
  }
  if (symbol == kEndOfBlock) return {0, 0, 0, kBlockValues, true};
  const auto advance = static_cast<uint8_t>((symbol >> 4) + 1);
  return {0, 0, size, advance, size == 0 ? symbol == kSixteenZeros : size <= kLargestAcSize};
}

}  // namespace

void Codebook::build(const HuffmanSpec& spec, Kind kind) {
  uint32_t count = 0;
  uint32_t bits = 0;
  for (int length = 1; length <= kLongestCode; ++length, bits *= 2) {
    for (int n = 0; n < spec.counts[length - 1]; ++n, ++count, ++bits) {
      codes_[count] = describe(spec.symbols[count], kind);
      codes_[count].bits = static_cast<uint16_t>(bits);
      codes_[count].length = static_cast<uint8_t>(length);
    }
    if (bits >= 1U << length) throw Declined("irregular Huffman table");  // no code is all ones
    up_to_[length] = count;
    ends_[length] = bits;
  }
}

}  // namespace headrace::jpeg
