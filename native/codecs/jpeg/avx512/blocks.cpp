#include "codecs/jpeg/avx512/blocks.h"

#include "codecs/jpeg/avx512/readers.h"
#include "codecs/jpeg/bitstream.h"

namespace headrace::HEADRACE_ISA {
namespace {

constexpr int kGroups = BlockQueue::kGroups;

// A chunk is the coefficients decoded between two refills of the bit readers. If a reader runs out
// of bits, the chunk is decoded again in short chunks, for which the bits always suffice.
constexpr int kChunk = 9;
constexpr int kShortChunk = 3;
static_assert((jpeg::kBlockValues - 1) % kChunk == 0 && kChunk % kShortChunk == 0);
static_assert(kShortChunk <= BitReaders::kSureSymbols);

constexpr auto kBlockOrder = [] {
  std::array<int16_t, kShorts> order{};
  for (int n = 0; n < kShorts; ++n) order[n] = static_cast<int16_t>(block_of(n / 8, n % 8));
  return order;
}();

// One value for the blocks in a vector's even 16-bit elements, and one for those in its odd ones.
template <class T>
using EvenAndOdd = std::array<T, 2>;

// Offsets for `pick`: an element's low and high byte start at these bits of its 32-bit word.
U16 at_bits(uint32_t low, uint32_t high) {
  const uint64_t first = uint64_t{low | high << 8} * 0x10001;
  return as<U16>(I64{} + static_cast<int64_t>(first | (first + 0x20202020) << 32));
}

U16 pick(U16 bit_offsets, EvenAndOdd<U32> words) {
  constexpr uint64_t kOddElements = 0xCCCC'CCCC'CCCC'CCCC;
  const I64 even = _mm512_multishift_epi64_epi8(as<I64>(bit_offsets), as<I64>(words[0]));
  return as<U16>(_mm512_mask_multishift_epi64_epi8(even, kOddElements, as<I64>(bit_offsets),
                                                   as<I64>(words[1])));
}

// These comparisons return a mask with one bit for each element.
uint32_t equal(I16 a, I16 b) { return _mm512_cmpeq_epi16_mask(as<I64>(a), as<I64>(b)); }
uint32_t less(I16 a, I16 b) { return _mm512_cmplt_epi16_mask(as<I64>(a), as<I64>(b)); }

struct Progress {
  EvenAndOdd<U32> positions;
  I16 next;   // the coefficient at which the next symbol starts
  I16 value;  // of the coefficient before that
};

// The fields of each block's next symbol, repeated in both bytes of the block's element.
struct Symbols {
  U8 lengths;
  U8 sizes;
  U8 advances;
};

[[gnu::always_inline]] inline void resolve_escapes(const jpeg::Codebook& book, uint32_t escaped,
                                                   EvenAndOdd<U32> inverted, Symbols& symbols) {
  const auto windows = as<EvenAndOdd<std::array<uint32_t, kInts>>>(inverted);
  for (; escaped != 0; escaped &= escaped - 1) {
    const int n = std::countr_zero(escaped);
    const jpeg::Code& code = book.match(uint64_t{~windows[n % 2][n / 2]} << 32, kShortestEscape);
    const auto set = [&](U8& values, uint8_t value) {
      values = as<U8>(
          _mm512_mask_set1_epi8(as<I64>(values), uint64_t{3} << 2 * n, static_cast<char>(value)));
    };
    set(symbols.lengths, code.length);
    set(symbols.sizes, code.size);
    set(symbols.advances, code.advance);
  }
}

// Decodes one chunk of one group of blocks.
class GroupDecoder {
 public:
  [[gnu::always_inline]] void start(const uint8_t* stream, const Progress& progress,
                                    I16 coefficient) {
    readers_[0].seek(stream, progress.positions[0]);
    readers_[1].seek(stream, progress.positions[1]);
    next_ = progress.next;
    value_ = progress.value;
    consumed_ = I64{};
    due_ = equal(next_, coefficient);
  }

  // Runs one iteration, and returns each block's coefficient just before number `following`.
  [[gnu::always_inline]] I16 iterate(const jpeg::Codebook& book, const AcTables& tables,
                                     I16 following, int iterations_left) {
    const EvenAndOdd<U32> inverted = {readers_[0].inverted_windows(),
                                      readers_[1].inverted_windows()};
    const auto keys =
        as<U8>(pick(at_bits(kKeyShift, kKeyShift), {keyed(inverted[0]), keyed(inverted[1])}));
    Symbols symbols{tables.length[keys], tables.size[keys], tables.advance[keys]};
    const uint32_t escaped =
        _mm512_mask_testn_epi16_mask(due_, as<I64>(symbols.lengths), as<I64>(symbols.lengths));
    if (escaped != 0) [[unlikely]]
      resolve_escapes(book, escaped, inverted, symbols);

    const I64 totals =
        _mm512_maskz_add_epi16(due_, as<I64>(symbols.lengths), as<I64>(symbols.sizes));
    readers_[0].consume(as<U32>(totals), iterations_left);
    readers_[1].consume(as<U32>(totals) >> 16, iterations_left);
    consumed_ = _mm512_adds_epu8(consumed_, totals);

    // A value whose first bit is 0 is negative: its bits, extended with ones, plus 1. The readers
    // hold inverted bits, so `extended` gives each value's negative.
    const auto raw = as<I16>(pick(at_bits(16, 24) - as<U16>(symbols.lengths), inverted));
    const I16 positive = ~raw >> 15;
    const I64 extended =
        _mm512_shldv_epi16(as<I64>(positive), as<I64>(raw), as<I64>(symbols.sizes));
    value_ = as<I16>(_mm512_mask_sub_epi16(as<I64>(value_), due_, as<I64>(positive), extended));
    next_ = as<I16>(
        _mm512_mask_add_epi16(as<I64>(next_), due_, as<I64>(next_), as<I64>(symbols.advances)));
    due_ = equal(next_, following);
    return as<I16>(_mm512_maskz_mov_epi16(due_, as<I64>(value_)));
  }

  bool ran_dry() const { return less(shorts(BitReaders::kBits), as<I16>(consumed_) & 0xFF) != 0; }

  void finish(Progress& progress) const {
    progress.positions[0] += as<U32>(consumed_) & 0xFF;
    progress.positions[1] += as<U32>(consumed_) >> 24;
    progress.next = next_;
    progress.value = value_;
  }

 private:
  EvenAndOdd<BitReaders> readers_;
  I16 next_;
  I16 value_;
  I64 consumed_;  // a count of bits, in both bytes
  uint32_t due_;  // the blocks that read a symbol in the next iteration
};

// A coefficient's number as Progress holds it: in both bytes, like the advances added to it.
I16 numbered(int coefficient) { return shorts(coefficient * 0x101); }

// Decodes kIterations coefficients from `first` on. If a reader runs out of bits, returns false
// and leaves `progress` unchanged.
template <int kIterations>
[[gnu::noinline]] bool decode_chunk(const jpeg::Codebook& book, const AcTables& tables,
                                    const uint8_t* stream, int first,
                                    std::array<Progress, kGroups>& progress, Coefficients* groups) {
  std::array<GroupDecoder, kGroups> decoders;
  I16 coefficient = numbered(first);
#pragma GCC unroll 2
  for (int g = 0; g < kGroups; ++g) decoders[g].start(stream, progress[g], coefficient);
#pragma GCC unroll 9
  for (int n = 0; n < kIterations; ++n) {
    coefficient += numbered(1);
#pragma GCC unroll 2
    for (int g = 0; g < kGroups; ++g) {
      groups[g][kRowMajorIndex[first + n]] =
          decoders[g].iterate(book, tables, coefficient, kIterations - 1 - n);
    }
  }
  if (decoders[0].ran_dry() || decoders[1].ran_dry()) return false;
#pragma GCC unroll 2
  for (int g = 0; g < kGroups; ++g) decoders[g].finish(progress[g]);
  return true;
}

// Whether any block still has a symbol to read, or a value to write.
bool busy(const Progress& group) {
  return (less(group.next, numbered(jpeg::kBlockValues)) |
          (equal(group.next, numbered(jpeg::kBlockValues)) & ~equal(group.value, I16{}))) != 0;
}

// Whether a run of zeros has put a value past its block's end.
bool overran(const Progress& group) {
  return (less(numbered(jpeg::kBlockValues), group.next) & ~equal(group.value, I16{})) != 0;
}

}  // namespace

void BlockQueue::decode(const jpeg::Codebook& book, const AcTables& tables, const uint8_t* stream) {
  const auto order = as<I16>(kBlockOrder);
  std::array<Progress, kGroups> progress;
  for (int g = 0, first = 0; g < kGroups; ++g, first += kShorts) {
    const I16 real = order < shorts(size_ - first);
    const auto starts = [&](int half) {
      const I32 present = as<I32>(real) << (16 - 16 * half) >> 31;
      return as<U32>(present) &
             as<U32>(_mm512_permutex2var_epi32(load<I64>(&starts_[first]),
                                               as<I64>(as<U32>(order) >> 16 * half),
                                               load<I64>(&starts_[first + kInts])));
    };
    progress[g] = {
        {starts(0), starts(1)}, real ? numbered(1) : numbered(jpeg::kBlockValues + 1), I16{}};
    groups_[g][0] =
        real & as<I16>(_mm512_permutexvar_epi16(as<I64>(order), load<I64>(&dcs_[first])));
  }
  if (wanted_ == 1 + BitReaders::kSureSymbols) {
    decode_chunk<BitReaders::kSureSymbols>(book, tables, stream, 1, progress, groups_.data());
    return;
  }
  int k = 1;
  for (; k < wanted_ && std::ranges::any_of(progress, busy); k += kChunk) {
    if (decode_chunk<kChunk>(book, tables, stream, k, progress, groups_.data())) continue;
    for (int n = k; n < k + kChunk; n += kShortChunk) {
      decode_chunk<kShortChunk>(book, tables, stream, n, progress, groups_.data());
    }
  }
  for (; k < wanted_; ++k) {
    for (Coefficients& group : groups_) group[kRowMajorIndex[k]] = I16{};
  }
  if (std::ranges::any_of(progress, overran)) decline_damage();
}

}  // namespace headrace::HEADRACE_ISA
