#include "codecs/jpeg/scalar/blocks.h"

#include "codecs/jpeg/bitstream.h"
#include "core/errors.h"

namespace headrace::HEADRACE_ISA {
namespace {

using Turns = BlockQueue::Turns;

// A turn copies this many runs, then decodes one symbol of any kind.
constexpr int kRunsPerTurn = 3;
static_assert(kRunsPerTurn * RunTable::kWindow + AcTables::kWindow - 1 + jpeg::kLargestAcSize <=
              kPeekBits);
static_assert(kRunsPerTurn * RunTable::kLongestRun + 2 * jpeg::kBlockValues <= BlockQueue::kStride);

// Each block's progress before its first turn.
constexpr auto kAfterDc = [] {
  Turns::Values progress{};
  for (size_t n = 0; n < progress.size(); ++n) progress[n] = (n * BlockQueue::kStride + 1) << 8;
  return progress;
}();

// Blocks start at multiples of 64, so these bits change when a turn leaves its block.
auto same_block(auto progress, auto other) { return (progress ^ other) < jpeg::kBlockValues << 8; }

// A turn is a chain of dependent loads. The processor overlaps only a few unless they are mixed.
constexpr size_t kTogether = 6;

// Interleaves kCount turns.
template <size_t kCount>
[[gnu::always_inline]] inline void take_turns(const jpeg::Codebook& book, const AcTables& tables,
                                              const uint8_t* stream, int16_t* coefficients,
                                              Turns& turns, size_t first) {
  std::array<uint64_t, kCount> words;
  std::array<uint64_t, kCount> progress;
  // The words never change, so they need no registers.
  const auto window_of = [&](size_t n) { return words[n] << (progress[n] & 63); };
#pragma GCC unroll 8
  for (size_t n = 0; n < kCount; ++n) {
    progress[n] = turns.progress[first + n];
    words[n] = peek(stream + turns.bytes[first + n], 0);
  }
#pragma GCC unroll 8
  for (int step = 0; step < kRunsPerTurn; ++step) {
#pragma GCC unroll 8
    for (size_t n = 0; n < kCount; ++n) {
      const auto* run = reinterpret_cast<const uint8_t*>(tables.runs[window_of(n)]);
      // The last two of the 8 values are not the run's. The next run covers them, if there is one.
      Lane values = widen_to_lane(run + 2);
      if (step == kRunsPerTurn - 1) values &= Lane{-1, -1, -1, -1, -1, -1, 0, 0};
      const uint64_t passed = load<uint16_t>(run);
      store(coefficients + (progress[n] >> 8), values);
      progress[n] += passed;
    }
  }
#pragma GCC unroll 8
  for (size_t n = 0; n < kCount; ++n) {
    uint64_t window = window_of(n);
    Symbol symbol = tables.symbols[window];
    if (symbol.word == 0) [[unlikely]] {
      turns.after[first + n] = progress[n];
      if (!same_block(progress[n], turns.progress[first + n])) continue;
      window = peek(stream + turns.bytes[first + n], progress[n] & 0xFF);
      symbol = Symbol::find<AcTables::kWindow>(book, window);
    }
    const uint64_t after = progress[n] + symbol.progress();
    turns.after[first + n] = after;
    coefficients[(after >> 8) - 1] = symbol.value(window);
  }
}

// Drops the blocks that have ended, moves the others on, and returns how many they are.
size_t keep_unfinished(Turns& turns, size_t count) {
  size_t kept = 0;
  for (size_t n = 0; n < count; n += kInts) {
    const auto after = load<U32>(&turns.after[n]);
    const auto unfinished = as<U32>(same_block(as<I32>(after), load<I32>(&turns.progress[n])));
    const U32 bytes = load<U32>(&turns.bytes[n]) + ((after & 0xFF) >> 3);
    keep_flagged<31>(unfinished, bytes, &turns.bytes[kept]);
    kept += keep_flagged<31>(unfinished, after & ~0xF8U, &turns.progress[kept]);
  }
  return kept;
}

// Gives each block one turn, and returns how many need another.
[[gnu::noinline]] size_t take_round(const jpeg::Codebook& book, const AcTables& tables,
                                    const uint8_t* stream, int16_t* coefficients, Turns& turns,
                                    size_t count) {
  // Whatever lies in the rest of the last vector becomes blocks that have ended.
  store(&turns.progress[count], U32{});
  store(&turns.after[count], U32{} + (jpeg::kBlockValues << 8));
  size_t next = 0;
  for (; next + kTogether <= count; next += kTogether)
    take_turns<kTogether>(book, tables, stream, coefficients, turns, next);
  for (; next < count; ++next) take_turns<1>(book, tables, stream, coefficients, turns, next);
  return keep_unfinished(turns, count);
}

// Coefficients `first` to `first + 7` of kShorts blocks, one coefficient a vector.
[[gnu::always_inline]] inline std::array<I16, 8> load_transposed(const int16_t* blocks, int first) {
  const auto row = [&](int element) {
    return load_lanes<I16>([&](int lane) {
      return blocks + ptrdiff_t{BlockQueue::kStride} * block_of(lane, element) + first;
    });
  };
  const auto a = zip<2>(row(0), row(1));
  const auto b = zip<2>(row(2), row(3));
  const auto c = zip<2>(row(4), row(5));
  const auto d = zip<2>(row(6), row(7));
  const auto upper0 = zip<4>(a.low, b.low);
  const auto upper1 = zip<4>(a.high, b.high);
  const auto lower0 = zip<4>(c.low, d.low);
  const auto lower1 = zip<4>(c.high, d.high);
  const auto [k0, k1] = zip<8>(upper0.low, lower0.low);
  const auto [k2, k3] = zip<8>(upper0.high, lower0.high);
  const auto [k4, k5] = zip<8>(upper1.low, lower1.low);
  const auto [k6, k7] = zip<8>(upper1.high, lower1.high);
  return {k0, k1, k2, k3, k4, k5, k6, k7};
}

}  // namespace

void BlockQueue::decode(const jpeg::Codebook& book, const AcTables& tables, const uint8_t* stream) {
  for (int n = 0; n < size_; n += kInts) {
    const auto starts = load<U32>(&turns_.bytes[n]);
    store(&turns_.bytes[n], starts >> 3);
    store(&turns_.progress[n], load<U32>(&kAfterDc[n]) | (starts & 7));
  }
  for (size_t left = size_; left > 0;) {
    left = take_round(book, tables, stream, coefficients_.data(), turns_, left);
  }
  // Values past a block are harmless if it ended on its last coefficient. Otherwise a run of zeros
  // jumped over that one, which is an error.
  Lane jumped{};
  for (size_t n = 0; n < static_cast<size_t>(size_); ++n) {
    const int16_t* after = &coefficients_[n * kStride + jpeg::kBlockValues];
    static_assert(kOverrun == 16);
    jumped |= (load<Lane>(after) | load<Lane>(after + 8)) & (Lane{} + after[-1] == 0);
  }
  using Words = std::array<uint64_t, 2>;
  if (as<Words>(jumped) != Words{}) throw Declined("damaged JPEG data");
  for (size_t n = size_; n % kShorts != 0; ++n) erase(&coefficients_[n * kStride]);
}

Coefficients& BlockQueue::group(int number) {
  const int16_t* blocks = &coefficients_[static_cast<size_t>(number) * kShorts * kStride];
#pragma GCC unroll 8
  for (int first = 0; first < jpeg::kBlockValues; first += 8) {
    const auto eight = load_transposed(blocks, first);
#pragma GCC unroll 8
    for (int n = 0; n < 8; ++n) group_[kRowMajorPlace[first + n]] = eight[n];
  }
  return group_;
}

}  // namespace headrace::HEADRACE_ISA
