// Decodes several stretches of a deflate block at once, without knowing where their codes start.
//
// A photograph is mostly literals, and each look-up has to wait for the one before. So several
// "walkers" run interleaved on one core, from evenly spaced bits, and log their steps (see Note
// [Steps]). As in a JPEG, a walker that starts within a code soon falls in step with the true ones.
// Once the inflater arrives at a bit where a walker began a literal or a match, the rest of that
// walker's log is right, and its literals only need copying.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "codecs/png/codes.h"
#include "kernels/simd.h"

namespace headrace::HEADRACE_ISA {

class DeflateWalkers {
 public:
  static constexpr int kCount = 6;
  static constexpr int kSteps = 384;
  static constexpr uint32_t kMostSpacing = 15 * kSteps;
  static constexpr uint32_t kMostBits =
      kSteps * png::Codes::kMostStepBits;  // that one walker reads
  static_assert(7 + (kCount - 1) * kMostSpacing + kMostBits < 1 << 16);

  // The sum of a walker's entries before each step. So the low 16 bits are its position.
  struct Log {
    alignas(64) std::array<uint32_t, kSteps + kInts> sums;

    uint32_t position(int step) const { return sums[step] & 0xFFFF; }
    bool is_first(int step) const {
      return ((sums[step + 1] - sums[step]) & png::Codes::kFirst) != 0;
    }
  };

  // A log, sorted out. A "special" is a step << 16 | its position, for all but whole literals.
  struct Findings {
    const uint8_t* literals;  // one byte for each step
    std::span<const uint32_t> specials;
  };

  // Positions count from `origin`. The first walker starts at `start`, which is below 8.
  void run(const png::Codes& codes, const uint8_t* origin, uint32_t start, uint32_t spacing);
  const Log& log(int walker) const { return logs_[walker]; }
  // Valid until the next call.
  Findings sort_out(const Log& log);

 private:
  std::array<Log, kCount> logs_;
  alignas(64) std::array<uint8_t, kSteps + 2 * kVectorBytes> literals_{};
  std::array<uint32_t, kSteps + kInts> specials_;
};

}  // namespace headrace::HEADRACE_ISA
