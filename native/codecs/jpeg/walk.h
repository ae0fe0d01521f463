// The "walk" finds where each block starts, without decoding it.
//
// A "walker" skips through one segment of the stream. That is a chain of dependent look-ups, so
// several are interleaved on one core. A walker at a restart marker knows its state. The others are
// speculative: they start at evenly spaced bits, as if an MCU began there. Huffman streams
// self-synchronize, and two walkers at the same bit and block of the MCU agree from then on. So a
// speculative walker's results are adopted from where they first match a known block start. If they
// never do, a single walker covers that segment again, and the time stays linear.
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

  struct Segment {
    uint32_t state = 0;               // its position counts from a shared origin
    uint32_t until = 0;               // the position at which the walker stops
    std::span<const uint32_t> marks;  // its state at each block's end: see Note [Walker state]
  };
  using Segments = std::array<Segment, kCount>;

 private:
  class KnownStarts;

  void run(const SkipTables& tables, const uint8_t* origin, Segments& segments);
  void walk_speculatively(const SkipTables& tables, const uint8_t* stream,
                          const Interval& interval);

  Scratch<uint32_t> marks_;
};

}  // namespace headrace::HEADRACE_ISA
