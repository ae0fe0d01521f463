// Finds where each block starts, without decoding it.
//
// One walker is a chain of dependent look-ups, so several run side by side on one core. Those at a
// restart marker know their state. The others start at evenly spaced bits on a guess: Huffman
// streams fall back into step, and two walkers at the same bit and block share their future, so the
// true trail switches to a guesser's marks where the two first agree. If they never do, the true
// walker covers that share alone, and the time stays linear.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "codecs/jpeg/bitstream.h"
#include "codecs/jpeg/skip_tables.h"
#include "core/memory.h"

namespace headrace::HEADRACE_ISA {

// The blocks of one restart interval.
struct Interval {
  uint32_t start;  // in bits
  uint32_t end;
  size_t blocks;
  // Receives the start of each wanted block, and then the end of the last.
  std::span<uint32_t> starts;
};

class Walkers {
 public:
  static constexpr int kCount = 8;

  // Walks up to kCount consecutive intervals; where their `starts` overlap, the later one wins.
  // Throws Declined at a bad code, or if an interval ends too early.
  void walk(const SkipTables& tables, const uint8_t* stream, std::span<const Interval> intervals);

  struct Route {
    uint32_t state = 0;  // its position counts from a shared origin
    uint32_t until = 0;
    std::span<const uint32_t> marks;
  };
  using Routes = std::array<Route, kCount>;

 private:
  class Trail;

  void run(const SkipTables& tables, const uint8_t* origin, Routes& routes);
  void walk_by_guessing(const SkipTables& tables, const uint8_t* stream, const Interval& interval);

  Scratch<uint32_t> marks_;
};

}  // namespace headrace::HEADRACE_ISA
