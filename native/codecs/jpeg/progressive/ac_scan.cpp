#include "codecs/jpeg/progressive/ac_scan.h"

#include <bit>

#include "kernels/bits.h"

namespace headrace::HEADRACE_ISA {
namespace {

using jpeg::kBlockValues;

// After so many bits of a window, enough are left to look up the next symbol.
constexpr uint64_t kMostQuickBits = kPeekBits - CheckedSymbols::kWindow;

// Where a mask's bits are set, and then kBlockValues for as far as a run can reach.
using Positions = std::array<uint8_t, kBlockValues + 16>;

inline void list_set_bits(uint64_t mask, Positions& positions) {
  uint8_t* to = positions.data();
#if HEADRACE_VECTOR_BYTES == 64
  constexpr auto kAll = [] {
    std::array<uint8_t, kBlockValues> all{};
    for (uint8_t n = 0; n < kBlockValues; ++n) all[n] = n;
    return all;
  }();
  store(to, _mm512_mask_compress_epi8(as<I64>(U8{} + kBlockValues), mask, as<I64>(kAll)));
  to += kBlockValues;
#else
#pragma GCC unroll 8
  for (uint64_t first = 0; first < kBlockValues; first += 8) {
    const uint8_t byte = mask >> first;
    store(to, as<uint64_t>(kSetBits[byte]) + first * 0x0101010101010101);
    to += kBitCounts[byte];
  }
#endif
  std::memset(to, kBlockValues, 16);
}

// Keeps the compiler from merging a value into a longer chain of dependent instructions.
template <class T>
inline T apart(T value) {
  asm("" : "+r"(value));
  return value;
}

// Appends up to 63 bits of the stream to `bits`.
inline uint64_t append(uint64_t bits, const uint8_t* stream, uint64_t position, uint64_t count) {
  const uint64_t window =
      (peek(stream, position) & ~uint64_t{0xFFFFFFFF}) | peek(stream, position + 32) >> 32;
  return bits << count | window >> 1 >> (63 - count);
}

// For each set bit of a byte, which of 16 bits belongs to it if the first set one has the highest.
constexpr auto kRankBits = [] {
  std::array<std::array<uint16_t, 8>, 256> table{};
  for (size_t byte = 0; byte < table.size(); ++byte) {
    for (int rank = 0; rank < kBitCounts[byte]; ++rank)
      table[byte][kSetBits[byte][rank]] = 0x8000 >> rank;
  }
  return table;
}();

// Moves each coefficient of `mask` away from zero by `step`, if its correction bit is set. The last
// one's bit is the lowest.
inline void correct(int16_t* block, uint64_t mask, uint64_t corrections, int16_t step) {
  corrections <<= -std::popcount(mask) & 63;
#pragma GCC unroll 8
  for (int first = 0; first < kBlockValues; first += 8) {
    const uint8_t byte = mask >> first;
    const Lane bits = load<Lane>(kRankBits[byte].data()) & static_cast<int16_t>(corrections >> 48);
    const auto values = load<Lane>(block + first);
    const Lane negative = values >> 15;
    store(block + first, values + ((((bits != 0) & step) ^ negative) - negative));
    corrections <<= kBitCounts[byte];
  }
}

// What a refining scan has given of one block so far.
struct Refinement {
  uint64_t position;
  uint64_t k;  // the last coefficient that is done
  uint64_t corrections = 0;
  uint64_t found = 0;  // the mask of the new coefficients
};

// Reads one block's symbols, and gives each new coefficient to `put(k, sign)`. Returns how many
// further blocks have no symbols.
template <class Put>
[[gnu::always_inline]] inline size_t read_symbols(const CheckedSymbols& symbols,
                                                  const uint8_t* stream, const uint8_t* next_zero,
                                                  uint64_t last, Refinement& block, Put put) {
  auto& [position, k, corrections, found] = block;
  uint64_t quick = peek(stream, position);
  do {
    const uint64_t window = peek(stream, position);
    uint64_t advance = 0;
    const Symbol symbol = symbols.find(quick, window, advance);
    const int16_t value = symbol.value(window);
    if (advance == kBlockValues) {
      position += symbol.bits();
      return value;
    }
    const uint64_t landing = next_zero[advance - 1];
    next_zero = apart(next_zero) + advance;
    if (landing > last) decline_damage();
    const uint64_t passed = landing - k - advance;
    const uint64_t consumed = apart(symbol.bits() - k - advance) + landing;
    if (consumed <= kMostQuickBits) [[likely]] {
      corrections = corrections << passed | window << symbol.bits() >> 1 >> (63 - passed);
      quick = window << consumed;
    } else {
      corrections = append(corrections, stream, position + symbol.bits(), passed);
      quick = peek(stream, position + consumed);
    }
    position += consumed;
    k = landing;
    put(k, value);
    found |= static_cast<uint64_t>(value & 1) << k;
  } while (k < last);
  return 0;
}

}  // namespace

void AcScan::open(const jpeg::ScanHeader& scan) {
  scan_ = &scan;
  bits_.unstuff(scan);
  // The inverse DCT relies on this limit, which no picture's coefficients pass.
  const int largest_size = jpeg::kLargestAcSize - scan.shift;
  symbols_.build(scan.members[0].ac, jpeg::Codebook::Kind::progressive_ac,
                 scan.refines ? std::min(largest_size, 1) : largest_size);
  next_interval_ = 0;
  blocks_left_ = 0;
}

void AcScan::decode(const BlockRow& row) {
  const auto width = static_cast<int>(row.masks.size());
  for (int x = 0; x < width;) {
    if (blocks_left_ == 0) {
      position_ = bits_.interval_start(next_interval_);
      end_ = bits_.interval_end(next_interval_++);
      blocks_left_ = scan_->interval_blocks;
      ended_ = 0;
    }
    const int edge = x < row.left ? row.left : x < row.right ? row.right : width;
    const auto masks =
        row.masks.subspan(x, std::min({static_cast<size_t>(edge - x), kMostBlocks, blocks_left_}));
    if (x >= row.left && x < row.right) {
      int16_t* blocks = row.coefficients + ptrdiff_t{x - row.left} * kBlockValues;
      scan_->refines ? refine<true>(masks, blocks) : begin<true>(masks, blocks);
    } else {
      scan_->refines ? refine<false>(masks, nullptr) : begin<false>(masks, nullptr);
    }
    x += static_cast<int>(masks.size());
    blocks_left_ -= masks.size();
  }
}

template <bool kWanted>
void AcScan::begin(std::span<uint64_t> masks, int16_t* coefficients) {
  const uint8_t* stream = bits_.data();
  const uint64_t last = scan_->last;
  const int shift = scan_->shift;
  uint64_t position = position_;
  uint64_t quick = peek(stream, position);
  size_t block = ended_;
  for (; block < masks.size(); ++block) {
    uint64_t& mask = masks[block];
    uint64_t found = 0;
    uint64_t k = scan_->first - 1;
    while (k < last) {
      const uint64_t window = peek(stream, position);
      const Symbol symbol = symbols_.find(quick, window);
      quick = window << symbol.bits();
      position += symbol.bits();
      const int16_t value = symbol.value(window);
      if (symbol.advance() == kBlockValues) {
        block += value;
        break;
      }
      k += symbol.advance();
      if constexpr (kWanted)
        coefficients[block * kBlockValues + k] = static_cast<int16_t>(value << shift);
      found |= static_cast<uint64_t>(value != 0) << (k & 63);
    }
    mask |= found;
    if (k > last || position > end_) decline_damage();
  }
  position_ = position;
  ended_ = block - masks.size();
}

// See Note [Masks].
template <bool kWanted>
void AcScan::refine(std::span<uint64_t> masks, int16_t* coefficients) {
  const uint8_t* stream = bits_.data();
  const uint64_t band = band_of(*scan_);
  const uint64_t before_first = scan_->first - 1;
  const uint64_t last = scan_->last;
  const int shift = scan_->shift;
  std::array<uint64_t, kMostBlocks> olds;
  std::array<uint64_t, kMostBlocks> all_corrections;
  std::array<Positions, kMostBlocks> zeros;
  for (size_t block = 0; block < masks.size(); ++block) {
    olds[block] = masks[block] & band;
    if (block >= ended_) list_set_bits(olds[block] ^ band, zeros[block]);
  }
  uint64_t position = position_;
  size_t ended = ended_;
  for (size_t block = 0; block < masks.size(); ++block) {
    const auto put = [&]([[maybe_unused]] uint64_t k, [[maybe_unused]] int sign) {
      if constexpr (kWanted)
        coefficients[block * kBlockValues + k] = static_cast<int16_t>(sign << shift);
    };
    Refinement read{position, before_first};
    ended = ended > 0 ? ended - 1
                      : read_symbols(symbols_, stream, zeros[block].data(), last, read, put);
    const uint64_t rest = std::popcount(olds[block] >> read.k >> 1);
    if constexpr (kWanted)
      all_corrections[block] = append(read.corrections, stream, read.position, rest);
    position = read.position + rest;
    masks[block] |= read.found;
    if (position > end_) decline_damage();
  }
  position_ = position;
  ended_ = ended;
  for (size_t block = 0; kWanted && block < masks.size(); ++block) {
    correct(coefficients + block * kBlockValues, olds[block], all_corrections[block],
            static_cast<int16_t>(1 << shift));
  }
}

}  // namespace headrace::HEADRACE_ISA
