#include "codecs/png/walkers.h"

namespace headrace::HEADRACE_ISA {
namespace {

using png::Codes;

// Of two steps in a row, only one can be a distance, and a length has at most 5 extra bits.
constexpr int kStepsPerPeek = 3;
static_assert(Codes::kMostStepBits + Codes::kWindow + 5 + Codes::kWindow <= png::kPeekBits);
static_assert(DeflateWalkers::kSteps % kStepsPerPeek == 0 &&
              DeflateWalkers::kSteps % kVectorBytes == 0);

}  // namespace

void DeflateWalkers::run(const Codes& codes, const uint8_t* origin, uint32_t start,
                         uint32_t spacing) {
  std::array<Codes::Entry, kCount> entries{};
  for (int n = 0; n < kCount; ++n) logs_[n].sums[0] = start + n * spacing;
  for (size_t done = 0; done < kSteps; done += kStepsPerPeek) {
    std::array<uint64_t, kCount> windows;
#pragma GCC unroll 8
    for (int n = 0; n < kCount; ++n) windows[n] = png::peek(origin, logs_[n].sums[done] & 0xFFFF);
#pragma GCC unroll 8
    for (size_t step = done; step < done + kStepsPerPeek; ++step) {
#pragma GCC unroll 8
      for (int n = 0; n < kCount; ++n) {
        entries[n] = codes.look_up(Codes::next_table(entries[n]), windows[n]);
        windows[n] >>= entries[n] & 63;
        logs_[n].sums[step + 1] = logs_[n].sums[step] + entries[n];
      }
    }
  }
}

DeflateWalkers::Findings DeflateWalkers::sort_out(const Log& log) {
  U32 steps{};
  for (uint32_t n = 0; n < kInts; ++n) steps[n] = n << 16;
  uint32_t* special = specials_.data();
  const auto values = [&](int step) {
    const auto before = load<U32>(&log.sums[step]);
    const U32 entries = load<U32>(&log.sums[step + 1]) - before;
    special += keep_flagged<Codes::kSpecialBit>(entries, steps | (before & 0xFFFF), special);
    steps += kInts << 16;
    return as<I32>(entries >> Codes::kValueShift & 0xFF);
  };
  for (int step = 0; step < kSteps; step += kVectorBytes) {
    const std::array four = {values(step), values(step + kInts), values(step + 2 * kInts),
                             values(step + 3 * kInts)};
    store(&literals_[step], narrow(narrow(four[0], four[1]), narrow(four[2], four[3])));
  }
  return {literals_.data(), {specials_.data(), special}};
}

}  // namespace headrace::HEADRACE_ISA
