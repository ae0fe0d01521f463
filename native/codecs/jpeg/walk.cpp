#include "codecs/jpeg/walk.h"

namespace headrace::HEADRACE_ISA {
namespace {

constexpr int kPositionShift = SkipTables::kPositionShift;
constexpr int kLookupsPerPeek =
    1 + (kPeekBits - SkipTables::kWindow) / SkipTables::kMostAdvanceBits;
constexpr int kLookupsPerRound = 48;  // between checks of the walkers' positions
static_assert(kLookupsPerRound % kLookupsPerPeek == 0 && kLookupsPerRound % kInts == 0);

constexpr uint32_t kLongestSpan = 1 << 20;  // bits walked at once; a state has room for twice that
constexpr uint32_t kShortestSpan = 4096;    // below this, one walker is faster
constexpr uint32_t kOverlap = 1024;         // bits walked into the next segment, to synchronize
static_assert(kOverlap + (kLookupsPerRound + 3) * SkipTables::kMostAdvanceBits <
              8 * Bitstream::kPadding);

using RoundLog = std::array<std::array<uint32_t, kLookupsPerRound>, Walkers::kCount>;
using Segments = Walkers::Segments;

// Advances all walkers by one round of look-ups, and logs every state. Picking out the marks
// afterwards, a vector at a time, is cheaper than doing it here.
[[gnu::noinline]] void walk_round(const SkipTables& tables, const uint8_t* origin,
                                  const Segments& segments, RoundLog& log) {
  std::array<uint32_t, Walkers::kCount> states;
#pragma GCC unroll 16
  for (int n = 0; n < Walkers::kCount; ++n) states[n] = segments[n].state;
  for (int done = 0; done < kLookupsPerRound; done += kLookupsPerPeek) {
    std::array<uint64_t, Walkers::kCount> windows;
#pragma GCC unroll 16
    for (int n = 0; n < Walkers::kCount; ++n)
      windows[n] = peek(origin, states[n] >> kPositionShift);
#pragma GCC unroll 16
    for (int lookup = 0; lookup < kLookupsPerPeek; ++lookup) {
#pragma GCC unroll 16
      for (int n = 0; n < Walkers::kCount; ++n) {
        tables.advance(states[n], windows[n]);
        log[n][done + lookup] = states[n];
      }
    }
  }
}

}  // namespace

// The block starts of an interval that are certain so far. They grow from the interval's start.
class Walkers::KnownStarts {
 public:
  KnownStarts(const SkipTables& tables, const uint8_t* stream, const Interval& interval)
      : tables_(tables), stream_(stream), starts_(interval.starts), end_(interval.end) {
    starts_[0] = interval.start;
  }

  bool complete() const { return known_ == starts_.size(); }
  size_t blocks_walked() const { return known_ - 1; }
  uint32_t position() const { return starts_[known_ - 1]; }
  // A walker's state at the last known start, with its position counted from `origin`.
  uint32_t state(uint32_t origin) const {
    const auto block = static_cast<uint32_t>(blocks_walked() % tables_.period());
    return (position() - origin) << kPositionShift | block << SkipTables::kBlockShift;
  }

  void walk_one_block() {
    const uint32_t origin = position() & ~7U;
    uint32_t mark = state(origin);
    while ((mark & SkipTables::kEnded) == 0) {
      uint64_t window = peek(stream_ + origin / 8, mark >> kPositionShift);
      tables_.advance(mark, window);
    }
    adopt(known_, origin, {&mark, 1});
  }

  // Records marks that are known to be right as the starts from number `first` on.
  void adopt(size_t first, uint32_t origin, std::span<const uint32_t> marks) {
    const size_t count = std::min(marks.size(), starts_.size() - first);
    uint32_t flags = 0;
    for (size_t n = 0; n < count; ++n) {
      flags |= marks[n];
      starts_[first + n] = origin + (marks[n] >> kPositionShift);
    }
    known_ = std::max(known_, first + count);
    if ((flags & SkipTables::kEscaped) != 0 || position() > end_) decline_damage();
  }

  // Adopts a speculative walker's marks from the first one that agrees with a known start.
  void synchronize(uint32_t origin, std::span<const uint32_t> marks) {
    if (marks.empty()) return;
    const auto known = starts_.first(known_);
    size_t ours =
        std::ranges::lower_bound(known, origin + (marks[0] >> kPositionShift)) - known.begin();
    for (size_t theirs = 0; theirs < marks.size() && !complete();) {
      if (ours == known_) walk_one_block();
      const uint32_t position = origin + (marks[theirs] >> kPositionShift);
      const uint32_t next_block = (marks[theirs] >> SkipTables::kBlockShift & 7) + 1;
      if (starts_[ours] < position) {
        ++ours;
      } else if (starts_[ours] == position &&
                 next_block % tables_.period() == ours % tables_.period()) {
        adopt(ours + 1, origin, marks.subspan(theirs + 1));
        return;
      } else {
        ++theirs;
      }
    }
  }

 private:
  const SkipTables& tables_;
  const uint8_t* stream_;
  std::span<uint32_t> starts_;
  uint32_t end_;
  size_t known_ = 1;
};

// Runs all walkers until each has reached its `until`, and collects their marks.
void Walkers::run(const SkipTables& tables, const uint8_t* origin, Segments& segments) {
  std::array<size_t, kCount + 1> room{};
  for (int n = 0; n < kCount; ++n) {
    // Marks lie two bits apart or more.
    room[n + 1] = room[n] + (segments[n].until - (segments[n].state >> kPositionShift)) / 2 +
                  size_t{2} * kLookupsPerRound;
  }
  uint32_t* marks = marks_.reserve(room.back());
  std::array<uint32_t*, kCount> ends;
  for (int n = 0; n < kCount; ++n) ends[n] = marks + room[n];

  const auto arrived = [&](int n) {
    return segments[n].state >> kPositionShift >= segments[n].until;
  };
  for (bool busy = true; busy;) {
    RoundLog log;
    walk_round(tables, origin, segments, log);
    busy = false;
    for (int n = 0; n < kCount; ++n) {
      if (arrived(n)) continue;  // it repeats its last round until all have arrived
      uint32_t* end = ends[n];
#pragma GCC unroll 12
      for (int lookup = 0; lookup < kLookupsPerRound; lookup += kInts) {
        const auto logged = load<U32>(&log[n][lookup]);
        end += keep_flagged<SkipTables::kEndedBit>(logged, logged, end);
      }
      ends[n] = end;
      segments[n].state = log[n].back();
      busy |= !arrived(n);
    }
  }
  for (int n = 0; n < kCount; ++n) segments[n].marks = {marks + room[n], ends[n]};
}

void Walkers::walk_speculatively(const SkipTables& tables, const uint8_t* stream,
                                 const Interval& interval) {
  KnownStarts known_starts(tables, stream, interval);
  while (!known_starts.complete()) {
    // Estimates the bits of the wanted blocks, as if all remaining blocks were of one size.
    const uint64_t estimate = uint64_t{interval.end - known_starts.position()} *
                              (interval.starts.size() - 1 - known_starts.blocks_walked()) /
                              (interval.blocks - known_starts.blocks_walked());
    const size_t before = known_starts.blocks_walked();
    if (estimate >= kShortestSpan) {
      const uint32_t origin = known_starts.position() & ~7U;
      const uint32_t segment_bits =
          static_cast<uint32_t>(std::min<uint64_t>(estimate, kLongestSpan)) / kCount;
      Segments segments;
      for (uint32_t n = 0; n < kCount; ++n) {
        segments[n] = {n * segment_bits << kPositionShift, (n + 1) * segment_bits + kOverlap, {}};
      }
      segments[0].state = known_starts.state(origin);
      run(tables, stream + origin / 8, segments);
      known_starts.adopt(before + 1, origin, segments[0].marks);
      for (int n = 1; n < kCount; ++n) known_starts.synchronize(origin, segments[n].marks);
    }
    if (known_starts.blocks_walked() == before) known_starts.walk_one_block();
  }
}

void Walkers::walk(const SkipTables& tables, const uint8_t* stream,
                   std::span<const Interval> intervals) {
  const uint32_t origin = intervals.front().start;
  if (intervals.size() < kCount || intervals.back().end - origin > kLongestSpan) {
    for (const Interval& interval : intervals) walk_speculatively(tables, stream, interval);
    return;
  }
  Segments segments;
  for (int n = 0; n < kCount; ++n) {
    segments[n] = {(intervals[n].start - origin) << kPositionShift, intervals[n].end - origin, {}};
  }
  run(tables, stream + origin / 8, segments);
  for (int n = 0; n < kCount; ++n) {
    KnownStarts known_starts(tables, stream, intervals[n]);
    known_starts.adopt(1, origin, segments[n].marks);
    if (!known_starts.complete()) decline_damage();
  }
}

}  // namespace headrace::HEADRACE_ISA
