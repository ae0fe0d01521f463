#include "codecs/png/inflater.h"

namespace headrace::HEADRACE_ISA {
namespace {

using png::decline_damage;

constexpr size_t kFarthestMatch = size_t{32} << 10;
constexpr size_t kLeastRoom = size_t{128} << 10;  // so that the history is seldom moved
constexpr size_t kMostAhead = size_t{16} << 10;   // of a piece's end, so that walkers can finish

// Adler-32 is a sum of the bytes, and a sum of that sum after each byte. Here each element of a
// vector has its own two, which are combined before they can overflow.
uint32_t continue_checksum(uint32_t checksum, Bytes bytes) {
  constexpr uint32_t kModulus = 65521;
  constexpr size_t kMostVectors = 4096;
  uint64_t sum = checksum & 0xFFFF;
  uint64_t sum_of_sums = checksum >> 16;
  while (bytes.size() >= kInts) {
    const size_t count = std::min(bytes.size() / kInts, kMostVectors) * kInts;
    U32 sums{};
    U32 sums_of_sums{};
#pragma GCC unroll 4
    for (size_t at = 0; at < count; at += kInts) {
      sums += as<U32>(widen_to_ints(&bytes[at]));
      sums_of_sums += sums;
    }
    sum_of_sums += count * sum;
    for (uint64_t n = 0; n < kInts; ++n) {
      sum += sums[n];
      sum_of_sums += uint64_t{kInts} * sums_of_sums[n] - n * sums[n];
    }
    sum %= kModulus;
    sum_of_sums %= kModulus;
    bytes = bytes.subspan(count);
  }
  for (const uint8_t byte : bytes) sum_of_sums += sum += byte;
  return sum_of_sums % kModulus << 16 | sum % kModulus;
}

}  // namespace

void Inflater::open(Bytes stream, size_t largest_piece, bool will_finish) {
  // Deflate, with a window of at most 32 KB and no preset dictionary.
  const uint32_t head = stream.data()[0] << 8 | stream.data()[1];
  if ((head & 0x8F20) != 0x0800 || head % 31 != 0) decline_damage();
  State fresh;
  fresh.flow = {stream.data(), 16, 8 * stream.size()};
  fresh.capacity = kFarthestMatch + largest_piece + kLeastRoom;
  fresh.sums = will_finish;
  move_to_start(fresh);
  tokens_.restart();
}

void Inflater::continue_from(const Inflater& other) {
  move_to_start(other.state_);
  codes_ = other.codes_;
  tokens_.restart();
}

// Takes over a state, with what it still needs of its output at the start of our buffer.
void Inflater::move_to_start(const State& from) {
  const auto unread = static_cast<size_t>(from.flow.out - from.next_piece);
  const size_t kept =
      std::min<size_t>(from.flow.out - from.flow.history, std::max(unread, kFarthestMatch));
  uint8_t* start = buffer_.reserve(kSlack + from.capacity + Flow::kOutputSlack) + kSlack;
  if (kept > 0) std::memmove(start, from.flow.out - kept, kept);
  state_ = from;
  state_.flow.history = start;
  state_.flow.out = start + kept;
  state_.next_piece = state_.flow.out - unread;
}

const uint8_t* Inflater::take(size_t count) {
  if (state_.next_piece - state_.flow.history + count + kMostAhead > state_.capacity)
    move_to_start(state_);
  if (!fill(state_.next_piece + count)) decline_damage();
  const Bytes piece(state_.next_piece, count);
  if (state_.sums) state_.checksum = continue_checksum(state_.checksum, piece);
  state_.next_piece += count;
  return piece.data();
}

void Inflater::finish() {
  if (fill(state_.next_piece + 1)) decline_damage();
  const auto end = divide_up<uint64_t>(state_.flow.position, 8);
  const uint32_t stated = __builtin_bswap32(load<uint32_t>(state_.flow.stream + end));
  if (8 * (end + 4) > state_.flow.end || stated != state_.checksum) decline_damage();
}

bool Inflater::fill(const uint8_t* wanted) {
  Flow& flow = state_.flow;
  flow.limit = wanted + (kMostAhead - 1);
  while (flow.out < wanted) {
    if (state_.phase == Phase::between_blocks) {
      if (state_.is_last_block) return false;
      start_block();
    } else if (state_.phase == Phase::stored) {
      const size_t count = std::min<size_t>(state_.stored_left, wanted - flow.out);
      flow.out = std::copy_n(flow.stream + flow.position / 8, count, flow.out);
      flow.position += 8 * count;
      state_.stored_left -= count;
      if (state_.stored_left == 0) state_.phase = Phase::between_blocks;
    } else if (tokens_.run(codes_, flow, wanted)) {
      state_.phase = Phase::between_blocks;
    }
  }
  return true;
}

void Inflater::start_block() {
  enum Kind : uint8_t { kStored, kFixed, kDynamic };
  Flow& flow = state_.flow;
  const uint64_t head = png::peek(flow.stream, flow.position);
  const uint64_t kind = head >> 1 & 3;
  flow.position += 3;
  state_.is_last_block = (head & 1) != 0;
  state_.phase = kind == kStored ? Phase::stored : Phase::coded;
  state_.stored_left = 0;
  if (kind == kStored) {
    flow.position = round_up<uint64_t>(flow.position, 8) + 32;
    const auto [length, inverse] =
        load<std::array<uint16_t, 2>>(flow.stream + flow.position / 8 - 4);
    if ((length ^ inverse) != 0xFFFF) decline_damage();
    state_.stored_left = length;
  } else if (kind == kFixed) {
    codes_.build_fixed();
  } else if (kind == kDynamic) {
    flow.position = codes_.build_dynamic(flow.stream, flow.position);
  } else {
    decline_damage();
  }
  if (flow.position + 8 * state_.stored_left > flow.end) decline_damage();
}

}  // namespace headrace::HEADRACE_ISA
