#include "codecs/jpeg/walk.h"

#include "core/errors.h"

namespace headrace::HEADRACE_ISA {
namespace {

constexpr int kPositionShift = SkipTables::kPositionShift;
constexpr int kStepsPerPeek = 1 + (kPeekBits - SkipTables::kWindow) / SkipTables::kLongestStep;
constexpr int kStepsPerLeg = 48;  // between checks of where the walkers are
static_assert(kStepsPerLeg % kStepsPerPeek == 0 && kStepsPerLeg % kInts == 0);

constexpr uint32_t kLongestSpan = 1 << 20;  // in bits; a state has room for twice as many
constexpr uint32_t kShortestSpan = 4096;    // below this, one walker is faster
constexpr uint32_t kOverlap = 1024;         // walked into the next share, to meet its walker
static_assert(kOverlap + (kStepsPerLeg + 3) * SkipTables::kLongestStep < 8 * Bitstream::kPadding);

using Leg = std::array<std::array<uint32_t, kStepsPerLeg>, Walkers::kCount>;
using Routes = Walkers::Routes;

// Logs every state. Picking out the marks afterwards, a vector at a time, is cheaper than here.
[[gnu::noinline]] void walk_leg(const SkipTables& tables, const uint8_t* origin,
                                const Routes& routes, Leg& log) {
  std::array<uint32_t, Walkers::kCount> states;
#pragma GCC unroll 16
  for (int n = 0; n < Walkers::kCount; ++n) states[n] = routes[n].state;
  for (int done = 0; done < kStepsPerLeg; done += kStepsPerPeek) {
    std::array<uint64_t, Walkers::kCount> windows;
#pragma GCC unroll 16
    for (int n = 0; n < Walkers::kCount; ++n)
      windows[n] = peek(origin, states[n] >> kPositionShift);
#pragma GCC unroll 16
    for (int step = 0; step < kStepsPerPeek; ++step) {
#pragma GCC unroll 16
      for (int n = 0; n < Walkers::kCount; ++n) {
        tables.step(states[n], windows[n]);
        log[n][done + step] = states[n];
      }
    }
  }
}

[[noreturn]] void decline() { throw Declined("damaged JPEG data"); }

}  // namespace

// The block starts that are known to be true.
class Walkers::Trail {
 public:
  Trail(const SkipTables& tables, const uint8_t* stream, const Interval& interval)
      : tables_(tables), stream_(stream), starts_(interval.starts), end_(interval.end) {
    starts_[0] = interval.start;
  }

  bool complete() const { return known_ == starts_.size(); }
  size_t blocks_passed() const { return known_ - 1; }
  uint32_t position() const { return starts_[known_ - 1]; }
  // A walker's state at the end of the trail, if its positions count from `origin`.
  uint32_t state(uint32_t origin) const {
    const auto block = static_cast<uint32_t>(blocks_passed() % tables_.period());
    return (position() - origin) << kPositionShift | block << SkipTables::kBlockShift;
  }

  void walk_one_block() {
    const uint32_t origin = position() & ~7U;
    uint32_t mark = state(origin);
    while ((mark & SkipTables::kEnded) == 0) {
      uint64_t window = peek(stream_ + origin / 8, mark >> kPositionShift);
      tables_.step(mark, window);
    }
    adopt(known_, origin, {&mark, 1});
  }

  // Takes a true walker's marks as the starts from number `first` on.
  void adopt(size_t first, uint32_t origin, std::span<const uint32_t> marks) {
    const size_t count = std::min(marks.size(), starts_.size() - first);
    uint32_t flags = 0;
    for (size_t n = 0; n < count; ++n) {
      flags |= marks[n];
      starts_[first + n] = origin + (marks[n] >> kPositionShift);
    }
    known_ = std::max(known_, first + count);
    if ((flags & SkipTables::kEscaped) != 0 || position() > end_) decline();
  }

  // Adopts a guesser's marks from where they first agree with the trail.
  void meet(uint32_t origin, std::span<const uint32_t> marks) {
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
void Walkers::run(const SkipTables& tables, const uint8_t* origin, Routes& routes) {
  std::array<size_t, kCount + 1> room{};
  for (int n = 0; n < kCount; ++n) {
    // Marks lie two bits apart or more.
    room[n + 1] = room[n] + (routes[n].until - (routes[n].state >> kPositionShift)) / 2 +
                  size_t{2} * kStepsPerLeg;
  }
  uint32_t* marks = marks_.reserve(room.back());
  std::array<uint32_t*, kCount> ends;
  for (int n = 0; n < kCount; ++n) ends[n] = marks + room[n];

  const auto arrived = [&](int n) { return routes[n].state >> kPositionShift >= routes[n].until; };
  for (bool busy = true; busy;) {
    Leg log;
    walk_leg(tables, origin, routes, log);
    busy = false;
    for (int n = 0; n < kCount; ++n) {
      if (arrived(n)) continue;  // it repeats its last leg until all are done
      uint32_t* end = ends[n];
#pragma GCC unroll 12
      for (int step = 0; step < kStepsPerLeg; step += kInts) {
        const auto logged = load<U32>(&log[n][step]);
        end += keep_flagged<SkipTables::kEndedBit>(logged, logged, end);
      }
      ends[n] = end;
      routes[n].state = log[n].back();
      busy |= !arrived(n);
    }
  }
  for (int n = 0; n < kCount; ++n) routes[n].marks = {marks + room[n], ends[n]};
}

void Walkers::walk_by_guessing(const SkipTables& tables, const uint8_t* stream,
                               const Interval& interval) {
  Trail trail(tables, stream, interval);
  while (!trail.complete()) {
    // The bits of the wanted blocks, if all that are left were of one size.
    const uint64_t estimate = uint64_t{interval.end - trail.position()} *
                              (interval.starts.size() - 1 - trail.blocks_passed()) /
                              (interval.blocks - trail.blocks_passed());
    const size_t before = trail.blocks_passed();
    if (estimate >= kShortestSpan) {
      const uint32_t origin = trail.position() & ~7U;
      const uint32_t share =
          static_cast<uint32_t>(std::min<uint64_t>(estimate, kLongestSpan)) / kCount;
      Routes routes;
      for (uint32_t n = 0; n < kCount; ++n) {
        routes[n] = {n * share << kPositionShift, (n + 1) * share + kOverlap, {}};
      }
      routes[0].state = trail.state(origin);
      run(tables, stream + origin / 8, routes);
      trail.adopt(before + 1, origin, routes[0].marks);
      for (int n = 1; n < kCount; ++n) trail.meet(origin, routes[n].marks);
    }
    if (trail.blocks_passed() == before) trail.walk_one_block();
  }
}

void Walkers::walk(const SkipTables& tables, const uint8_t* stream,
                   std::span<const Interval> intervals) {
  const uint32_t origin = intervals.front().start;
  if (intervals.size() < kCount || intervals.back().end - origin > kLongestSpan) {
    for (const Interval& interval : intervals) walk_by_guessing(tables, stream, interval);
    return;
  }
  Routes routes;
  for (int n = 0; n < kCount; ++n) {
    routes[n] = {(intervals[n].start - origin) << kPositionShift, intervals[n].end - origin, {}};
  }
  run(tables, stream + origin / 8, routes);
  for (int n = 0; n < kCount; ++n) {
    Trail trail(tables, stream, intervals[n]);
    trail.adopt(1, origin, routes[n].marks);
    if (!trail.complete()) decline();
  }
}

}  // namespace headrace::HEADRACE_ISA
