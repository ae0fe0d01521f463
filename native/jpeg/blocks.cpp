#include "jpeg/blocks.h"

#include "core/errors.h"
#include "jpeg/bitstream.h"

namespace headrace::HEADRACE_LEVEL {
namespace {

using Turn = BlockQueue::Turn;

// A turn copies this many runs, then decodes one symbol of any kind.
constexpr int kRunsPerTurn = 3;
static_assert(kRunsPerTurn * RunTable::kWindow + kAcWindow - 1 + jpeg::kLargestAcSize <= kPeekBits);
static_assert(kRunsPerTurn * RunTable::kLongestRun + 2 * jpeg::kBlockValues <= BlockQueue::kStride);

// Blocks start at multiples of 64, so these bits change when a turn leaves its block.
bool same_block(uint32_t progress, uint32_t other) {
  return (progress ^ other) < jpeg::kBlockValues << 8;
}

// A turn is a chain of dependent loads. The processor overlaps only a few unless they are mixed.
constexpr ptrdiff_t kTogether = 6;

// Interleaves kCount turns, and appends those blocks that need another to `kept`.
template <size_t kCount>
[[gnu::always_inline]] inline void take_turns(const ValueTables& tables, const uint8_t* stream,
                                              int16_t* coefficients, const Turn* turns,
                                              Turn*& kept) {
  std::array<uint64_t, kCount> windows;
  std::array<uint32_t, kCount> progress;
#pragma GCC unroll 8
  for (size_t n = 0; n < kCount; ++n) {
    progress[n] = turns[n].progress;
    windows[n] = __builtin_bswap64(load<uint64_t>(stream + turns[n].byte)) << (progress[n] & 63);
  }
#pragma GCC unroll 8
  for (int step = 0; step < kRunsPerTurn; ++step) {
#pragma GCC unroll 8
    for (size_t n = 0; n < kCount; ++n) {
      const auto* run = reinterpret_cast<const uint8_t*>(tables.runs[windows[n]]);
      const uint32_t passed = load<uint16_t>(run);
      // The last two of the 8 values are not the run's; the next write covers them.
      copy_widened(run + 2, coefficients + (progress[n] >> 8));
      windows[n] <<= passed & 63;
      progress[n] += passed;
    }
  }
#pragma GCC unroll 8
  for (size_t n = 0; n < kCount; ++n) {
    const Turn turn = turns[n];
    Symbol symbol = tables.ac[windows[n]];
    std::memset(coefficients + (progress[n] >> 8), 0, 8 * sizeof(int16_t));
    if (symbol.word == 0) [[unlikely]] {
      if (!same_block(progress[n], turn.progress)) continue;
      windows[n] = peek(stream + turn.byte, progress[n] & 0xFF);
      symbol = Symbol::find(tables.ac_book, windows[n], kAcWindow);
    }
    const uint32_t after = progress[n] + symbol.progress();
    coefficients[static_cast<size_t>(after >> 8) - 1] = symbol.value(windows[n]);
    *kept = {turn.byte + ((after & 0xFF) >> 3), after & ~0xF8U};
    kept += same_block(after, turn.progress) ? 1 : 0;
  }
}

// Gives each block one turn, and returns how many need another.
[[gnu::noinline]] size_t take_round(const ValueTables& tables, const uint8_t* stream,
                                    int16_t* coefficients, Turn* turns, size_t count) {
  Turn* kept = turns;
  const Turn* next = turns;
  const Turn* end = turns + count;
  for (; end - next >= kTogether; next += kTogether)
    take_turns<kTogether>(tables, stream, coefficients, next, kept);
  for (; next < end; ++next) take_turns<1>(tables, stream, coefficients, next, kept);
  return kept - turns;
}

}  // namespace

const int16_t* BlockQueue::decode(const ValueTables& tables, const uint8_t* stream) {
  for (size_t left = size_; left > 0;) {
    left = take_round(tables, stream, coefficients_.data(), turns_.data(), left);
  }
  // Values past a block are harmless if it ended on its last coefficient. Otherwise a run of zeros
  // jumped over that one, which is an error.
  uint64_t jumped = 0;
  for (size_t n = 0; n < static_cast<size_t>(size_); ++n) {
    const int16_t* after = &coefficients_[n * kStride + jpeg::kBlockValues];
    uint64_t values = 0;
    for (int k = 0; k < kOverrun; k += 4) values |= load<uint64_t>(after + k);
    jumped |= values & -static_cast<uint64_t>(after[-1] == 0);
  }
  if (jumped != 0) throw Declined("damaged JPEG data");
  for (size_t n = size_; n % kShorts != 0; ++n) erase(&coefficients_[n * kStride]);
  return coefficients_.data();
}

}  // namespace headrace::HEADRACE_LEVEL
