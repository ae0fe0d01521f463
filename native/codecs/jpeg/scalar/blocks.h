// codecs/jpeg/blocks.h in scalar code.
//
// The blocks wait in a queue. Each turn decodes a few symbols of one block, and puts the block back
// unless it has ended. Turns don't depend on each other and don't branch, so the processor overlaps
// them, and blocks of any length keep it full.
#pragma once

#include <array>
#include <cstdint>

#include "codecs/jpeg/coefficients.h"
#include "codecs/jpeg/header.h"
#include "codecs/jpeg/scalar/ac_tables.h"
#include "kernels/simd.h"

namespace headrace::HEADRACE_ISA {

class BlockQueue {
 public:
  static constexpr int kCapacity = 96;
  // A turn may run past its block's end; the room after each block takes what it writes there.
  static constexpr int kStride = 3 * jpeg::kBlockValues;

  int size() const { return size_; }
  void clear() { size_ = 0; }

  template <class Extent>
  void add(int count, const uint32_t* ac_starts, const int16_t* dcs, Extent place) {
    int16_t* block = &coefficients_[static_cast<size_t>(size_) * kStride];
    uint32_t* starts = &turns_.bytes[size_];
    for (int n = 0; n < count; ++n, block += kStride) {
      const size_t from = place(n);
      erase(block);
      block[0] = dcs[from];
      starts[n] = ac_starts[from];
    }
    size_ += count;
  }

  void decode(const jpeg::Codebook& book, const AcTables& tables, const uint8_t* stream);
  Coefficients& group(int number);

  // Where each waiting block goes on. Vectors keep these up to date, and need room at the end.
  struct Turns {
    using Values = std::array<uint32_t, kCapacity + kInts>;
    Values bytes;     // until the first round, bits
    Values progress;  // next coefficient << 8 | next bit, counted from the byte
    Values after;     // the progress after this round's turn
  };

 private:
  static constexpr int kOverrun = 16;  // how far past its block a run of zeros can put a value
  static_assert(kCapacity % kShorts == 0);

  static void erase(int16_t* block) {
#pragma GCC unroll 16
    for (int n = 0; n < jpeg::kBlockValues + kOverrun; n += kShorts) store(block + n, I16{});
  }

  alignas(64) std::array<int16_t, size_t{kCapacity} * kStride> coefficients_;
  Coefficients group_;
  Turns turns_{};
  int size_ = 0;
};

}  // namespace headrace::HEADRACE_ISA
