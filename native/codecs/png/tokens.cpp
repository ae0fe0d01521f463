#include "codecs/png/tokens.h"

namespace headrace::HEADRACE_ISA {
namespace {

using png::Codes;
using png::decline_damage;

constexpr int kSteps = DeflateWalkers::kSteps;
constexpr int kOverlapSteps = 24;  // into the next walker's stretch, by when that is mostly in step
constexpr int kTrialTokens = 48;   // decoded one by one, to see whether walkers would pay
static_assert(DeflateWalkers::kMostBits / 8 + 16 <= Flow::kInputSlack);
static_assert(kSteps + png::kLongestMatch + 2 * kVectorBytes <= Flow::kOutputSlack);

// Copies whole vectors, at least one.
inline void copy_vectors(const uint8_t* from, size_t count, uint8_t* to) {
  size_t done = 0;
  do {
    store(to + done, load<U8>(from + done));
    done += kVectorBytes;
  } while (done < count);
}

// A match that overlaps its source repeats the source's bytes.
inline void copy_match(size_t length, size_t distance, uint8_t* out) {
  const uint8_t* from = out - distance;
  if (distance >= std::min<size_t>(length, kVectorBytes)) [[likely]]
    return copy_vectors(from, length, out);
  const auto repeat = [&](U8 pattern, size_t first, size_t end, size_t step) {
    for (; first < end; first += step) store(out + first, pattern);
    return first;
  };
  if (distance == 1) {
    repeat(U8{} + *from, 0, length, kVectorBytes);
    return;
  }
  // Once a whole vector has the pattern, the steps can be longer.
  const size_t done = repeat(load<U8>(from), 0, std::min<size_t>(length, kVectorBytes), distance);
  if (done < length)
    repeat(load<U8>(from), done, length,
           kVectorBytes - kVectorBytes % static_cast<uint32_t>(distance));
}

// Decodes a token that is not a short literal, from its first entry. Returns how many steps it has,
// or 0 at the block's end.
[[gnu::always_inline]] inline int decode_special(const Codes& codes, Codes::Entry entry,
                                                 uint64_t window, Flow& flow) {
  int steps = 1;
  const auto take_step = [&] {
    window >>= Codes::bits(entry);
    entry = codes.look_up(Codes::next_table(entry), window);
    flow.position += Codes::bits(entry);
    ++steps;
  };
  flow.position += Codes::bits(entry);
  if (Codes::next_table(entry) != Codes::kDistances) [[unlikely]] {
    if (Codes::next_table(entry) >= Codes::kTails) take_step();
    if ((entry & Codes::kStop) != 0) {
      if (Codes::value(entry) != 0) decline_damage();
      return 0;
    }
    if (Codes::next_table(entry) == Codes::kLiterals) {
      *flow.out++ = Codes::value(entry);
      return steps;
    }
  }
  const size_t length = png::kLengthAmounts[Codes::value(entry)].read(entry, window);
  take_step();
  if (entry >= Codes::kStop) [[unlikely]] {
    if (Codes::next_table(entry) == Codes::kDistanceTails) take_step();
    if ((entry & Codes::kStop) != 0) decline_damage();
  }
  const size_t distance = png::kDistanceAmounts[Codes::value(entry)].read(entry, window);
  if (distance > static_cast<size_t>(flow.out - flow.history)) decline_damage();
  copy_match(length, distance, flow.out);
  flow.out += length;
  return steps;
}

// Decodes tokens one by one while `goes_on(steps so far)`. Returns whether the block has ended.
template <class GoesOn>
[[gnu::always_inline]] inline bool decode_while(const Codes& codes, Flow& flow, GoesOn goes_on) {
  // This has the next code sooner than a fresh window would.
  uint64_t quick = png::peek(flow.stream, flow.position);
  for (int steps = 0; goes_on(steps);) {
    if (flow.position > flow.end) decline_damage();
    const uint64_t window = png::peek(flow.stream, flow.position);
    const Codes::Entry entry = codes.look_up(Codes::kLiterals, quick);
    if ((entry & Codes::kSpecial) == 0) {
      *flow.out++ = Codes::value(entry);
      flow.position += Codes::bits(entry);
      quick = window >> Codes::bits(entry);
      ++steps;
      continue;
    }
    const int taken = decode_special(codes, entry, window, flow);
    if (taken == 0) return true;
    steps += taken;
    quick = png::peek(flow.stream, flow.position);
  }
  return false;
}

uint32_t spacing_for(uint64_t bits, int steps) {
  return std::min<uint64_t>(bits * (kSteps - kOverlapSteps) / steps, DeflateWalkers::kMostSpacing);
}

}  // namespace

bool TokenDecoder::run(const Codes& codes, Flow& shared, const uint8_t* wanted) {
  bool ended = false;
  while (!ended && shared.out < wanted) {
    if (is_walking_ &&
        shared.position + uint64_t{DeflateWalkers::kCount} * spacing_ <= shared.end) {
      ended = run_walkers(codes, shared);
    } else {
      Flow flow = shared;  // which can stay in registers, since no output can overwrite it
      int tokens = 0;
      int steps = 0;
      ended = decode_while(codes, flow, [&](int so_far) {
        steps = so_far;
        return flow.out < flow.limit && tokens++ < kTrialTokens;
      });
      spacing_ = spacing_for(flow.position - shared.position, std::max(steps, 1));
      is_walking_ = 2 * steps < 3 * kTrialTokens && tokens > kTrialTokens;
      shared = flow;
    }
    if (shared.position > shared.end) decline_damage();
  }
  is_walking_ &= !ended;  // the next block may be a short one
  return ended;
}

bool TokenDecoder::run_walkers(const Codes& codes, Flow& flow) {
  const uint64_t origin = flow.position & ~uint64_t{7};
  walkers_.run(codes, flow.stream + origin / 8, flow.position & 7, spacing_);
  const auto& last = walkers_.log(DeflateWalkers::kCount - 1);
  spacing_ = spacing_for(last.position(kSteps) - last.position(0), kSteps);
  for (int walker = 0; walker < DeflateWalkers::kCount; ++walker) {
    const DeflateWalkers::Log& log = walkers_.log(walker);
    int step = 0;
    bool has_met = false;
    const auto goes_on = [&](int /*steps*/) {
      while (step < kSteps && origin + log.position(step) < flow.position) ++step;
      if (step == kSteps || flow.out >= flow.limit) return false;
      has_met = origin + log.position(step) == flow.position && log.is_first(step);
      return !has_met;
    };
    if (decode_while(codes, flow, goes_on) || (has_met && adopt(codes, flow, origin, log, step)))
      return true;
  }
  return false;
}

// Copies the runs of literals from `step` on, and decodes what lies between them.
bool TokenDecoder::adopt(const Codes& codes, Flow& shared, uint64_t origin,
                         const DeflateWalkers::Log& log, int step) {
  const auto [literals, specials] = walkers_.sort_out(log);
  Flow flow = shared;
  const auto copy_up_to = [&, literals = literals](int end, uint32_t position) {
    copy_vectors(literals + step, end - step, flow.out);
    flow.out += end - step;
    flow.position = origin + position;
    step = end;
  };
  auto special = std::ranges::find_if(
      specials, [&](uint32_t found) { return found >= static_cast<uint32_t>(step) << 16; });
  for (; special != specials.end() && flow.out < flow.limit; ++special) {
    copy_up_to(static_cast<int>(*special >> 16), *special & 0xFFFF);
    const uint64_t window = png::peek(flow.stream, flow.position);
    const int taken = decode_special(codes, log.sums[step + 1] - log.sums[step], window, flow);
    if (taken == 0) {
      shared = flow;
      return true;
    }
    step += taken;
  }
  if (step < kSteps && flow.out < flow.limit) copy_up_to(kSteps, log.position(kSteps));
  is_walking_ = specials.size() < kSteps / 3;
  shared = flow;
  return false;
}

}  // namespace headrace::HEADRACE_ISA
