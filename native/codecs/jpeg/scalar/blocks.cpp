#include "codecs/jpeg/scalar/blocks.h"

#include "codecs/jpeg/bitstream.h"

namespace headrace::HEADRACE_ISA {
namespace {

using Cursors = BlockQueue::Cursors;

// An iteration copies this many runs, then decodes one symbol of any kind.
constexpr int kRunsPerIteration = 3;
static_assert(kRunsPerIteration * RunTable::kWindow + AcTables::kWindow - 1 +
                  jpeg::kLargestAcSize <=
              kPeekBits);
static_assert(kRunsPerIteration * RunTable::kLongestRun + 2 * jpeg::kBlockValues <=
              BlockQueue::kStride);

// Each block's progress before its first iteration.
constexpr auto kAfterDc = [] {
  Cursors::Values progress{};
  for (size_t n = 0; n < progress.size(); ++n) progress[n] = (n * BlockQueue::kStride + 1) << 8;
  return progress;
}();

// Blocks start at multiples of 64 coefficients, so the higher bits change when a block has ended.
auto same_block(auto progress, auto other) { return (progress ^ other) < jpeg::kBlockValues << 8; }

// An iteration is a chain of dependent loads. The processor overlaps few unless we interleave them.
constexpr size_t kInterleaved = 6;

// Runs one iteration for each of kCount blocks, from cursor `first` on.
template <size_t kCount>
[[gnu::always_inline]] inline void iterate_interleaved(const jpeg::Codebook& book,
                                                       const AcTables& tables,
                                                       const uint8_t* stream, int16_t* coefficients,
                                                       Cursors& cursors, size_t first) {
  std::array<uint64_t, kCount> words;
  std::array<uint64_t, kCount> progress;
  // Shifting on each use leaves the words unchanged, so they need not stay in registers.
  const auto window_of = [&](size_t n) { return words[n] << (progress[n] & 63); };
#pragma GCC unroll 8
  for (size_t n = 0; n < kCount; ++n) {
    progress[n] = cursors.progress[first + n];
    words[n] = peek(stream + cursors.bytes[first + n], 0);
  }
#pragma GCC unroll 8
  for (int lookup = 0; lookup < kRunsPerIteration; ++lookup) {
#pragma GCC unroll 8
    for (size_t n = 0; n < kCount; ++n) {
      const auto* run = reinterpret_cast<const uint8_t*>(tables.runs[window_of(n)]);
      // The last two of the 8 values are junk. The next run, if there is one, overwrites them.
      Lane values = widen_to_lane(run + 2);
      if (lookup == kRunsPerIteration - 1) values &= Lane{-1, -1, -1, -1, -1, -1, 0, 0};
      const uint64_t consumed = load<uint16_t>(run);
      store(coefficients + (progress[n] >> 8), values);
      progress[n] += consumed;
    }
  }
#pragma GCC unroll 8
  for (size_t n = 0; n < kCount; ++n) {
    uint64_t window = window_of(n);
    Symbol symbol = tables.symbols[window];
    if (symbol.word == 0) [[unlikely]] {
      cursors.after[first + n] = progress[n];
      if (!same_block(progress[n], cursors.progress[first + n])) continue;
      window = peek(stream + cursors.bytes[first + n], progress[n] & 0xFF);
      symbol = Symbol::find<AcTables::kWindow>(book, window);
    }
    const uint64_t after = progress[n] + symbol.progress();
    cursors.after[first + n] = after;
    coefficients[(after >> 8) - 1] = symbol.value(window);
  }
}

// Drops the blocks that have ended, advances the others' cursors, and returns how many remain.
size_t keep_unfinished(Cursors& cursors, size_t count) {
  size_t kept = 0;
  for (size_t n = 0; n < count; n += kInts) {
    const auto after = load<U32>(&cursors.after[n]);
    const auto unfinished = as<U32>(same_block(as<I32>(after), load<I32>(&cursors.progress[n])));
    const U32 bytes = load<U32>(&cursors.bytes[n]) + ((after & 0xFF) >> 3);
    keep_flagged<31>(unfinished, bytes, &cursors.bytes[kept]);
    kept += keep_flagged<31>(unfinished, after & ~0xF8U, &cursors.progress[kept]);
  }
  return kept;
}

// Gives each block one iteration, and returns how many need another.
[[gnu::noinline]] size_t run_round(const jpeg::Codebook& book, const AcTables& tables,
                                   const uint8_t* stream, int16_t* coefficients, Cursors& cursors,
                                   size_t count) {
  // Pads the last vector of cursors with blocks that have ended.
  store(&cursors.progress[count], U32{});
  store(&cursors.after[count], U32{} + (jpeg::kBlockValues << 8));
  size_t next = 0;
  for (; next + kInterleaved <= count; next += kInterleaved)
    iterate_interleaved<kInterleaved>(book, tables, stream, coefficients, cursors, next);
  for (; next < count; ++next)
    iterate_interleaved<1>(book, tables, stream, coefficients, cursors, next);
  return keep_unfinished(cursors, count);
}

}  // namespace

void BlockQueue::decode(const jpeg::Codebook& book, const AcTables& tables, const uint8_t* stream) {
  for (int n = 0; n < size_; n += kInts) {
    const auto starts = load<U32>(&cursors_.bytes[n]);
    store(&cursors_.bytes[n], starts >> 3);
    store(&cursors_.progress[n], (load<U32>(&kAfterDc[n]) + (skipped() << 8)) | (starts & 7));
  }
  for (size_t left = wanted_ > 1 ? size_ : 0; left > 0;) {
    left = run_round(book, tables, stream, coefficients_.data(), cursors_, left);
  }
  // Values written past a block are harmless if it ended on its last coefficient. If that one is
  // zero, a run of zeros jumped over it, which is an error.
  Lane jumped{};
  for (size_t n = 0; skipped() == 0 && n < static_cast<size_t>(size_); ++n) {
    const int16_t* after = &coefficients_[n * kStride + jpeg::kBlockValues];
    static_assert(kOverrun == 16);
    jumped |= (load<Lane>(after) | load<Lane>(after + 8)) & (Lane{} + after[-1] == 0);
  }
  using Words = std::array<uint64_t, 2>;
  if (as<Words>(jumped) != Words{}) decline_damage();
  for (size_t n = size_; n % kShorts != 0; ++n) erase(&coefficients_[n * kStride]);
}

Coefficients& BlockQueue::group(int number) {
  const int16_t* blocks = &coefficients_[static_cast<size_t>(number) * kShorts * kStride];
  transpose_blocks<kStride>(blocks + skipped(), wanted_, group_);
  return group_;
}

}  // namespace headrace::HEADRACE_ISA
