// Unpacks a zlib stream piece by piece, and keeps only what later matches can refer to.
#pragma once

#include <cstdint>

#include "codecs/png/tokens.h"
#include "core/memory.h"

namespace headrace::HEADRACE_ISA {

// All functions but continue_from() throw Declined.
class Inflater {
 public:
  static constexpr size_t kSlack = 256;  // that may be read on both sides of a piece

  // `stream` is followed by Flow::kInputSlack zeros. No piece is larger than `largest_piece`.
  void open(Bytes stream, size_t largest_piece, bool will_finish);
  // Goes on from where `other` is, and leaves that as it is.
  void continue_from(const Inflater& other);
  // The next piece, valid until the next call.
  const uint8_t* take(size_t count);
  // Checks that the stream ends here, and that its checksum is right.
  void finish();

 private:
  enum class Phase : uint8_t { between_blocks, stored, coded };
  struct State {
    Flow flow;
    Phase phase = Phase::between_blocks;
    bool is_last_block = false;
    size_t stored_left = 0;
    const uint8_t* next_piece = nullptr;
    size_t capacity = 0;
    bool sums = false;
    uint32_t checksum = 1;
  };

  void move_to_start(const State& from);
  // Returns whether the output has reached `wanted`, or else the stream has ended.
  bool fill(const uint8_t* wanted);
  void start_block();

  State state_;
  Scratch<uint8_t> buffer_;
  png::Codes codes_;
  TokenDecoder tokens_;
};

}  // namespace headrace::HEADRACE_ISA
