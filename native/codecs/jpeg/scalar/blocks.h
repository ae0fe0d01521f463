// Scalar Huffman decoding: the BlockQueue of codecs/jpeg/blocks.h for all but AVX-512.
//
// The blocks wait in a queue. An iteration decodes a few symbols of one block, and puts the block
// back unless it has ended. A round is one iteration for each waiting block. Those are independent
// and don't branch, so the processor overlaps them, and stays busy whatever the blocks' lengths.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "codecs/jpeg/coefficients.h"
#include "codecs/jpeg/header.h"
#include "codecs/jpeg/scalar/ac_tables.h"
#include "kernels/simd.h"

namespace headrace::HEADRACE_ISA {

class BlockQueue {
 public:
  static constexpr int kCapacity = 96;
  // An iteration may write past its block's end, so each block has spare room after it.
  static constexpr int kStride = 3 * jpeg::kBlockValues;

  int size() const { return size_; }
  void clear(int wanted) {
    size_ = 0;
    wanted_ = wanted;
  }

  void add(std::span<const uint32_t> indices, const uint32_t* ac_starts, const int16_t* dcs) {
    const auto count = static_cast<int>(indices.size());
    int16_t* block = &coefficients_[static_cast<size_t>(size_) * kStride];
    uint32_t* starts = &cursors_.bytes[size_];
    for (int n = 0; n < count; ++n, block += kStride) {
      const size_t from = indices[n];
      erase(block);
      block[skipped()] = dcs[from];
      starts[n] = ac_starts[from];
    }
    size_ += count;
  }

  void decode(const jpeg::Codebook& book, const AcTables& tables, const uint8_t* stream);
  Coefficients& group(int number);

  // Where each waiting block resumes. Updates write whole vectors, so the arrays have spare room.
  struct Cursors {
    using Values = std::array<uint32_t, kCapacity + kInts>;
    Values bytes;     // offset in the stream; in bits until the first round
    Values progress;  // next coefficient << 8 | next bit, counted from the byte
    Values after;     // the progress after this round's iteration
  };

 private:
  static constexpr int kOverrun = 16;  // how far past its block a run of zeros can put a value
  static_assert(kCapacity % kShorts == 0);

  // A block starts this far into its room, so that it seems to end after its wanted coefficients.
  int skipped() const { return jpeg::kBlockValues - wanted_; }

  static void erase(int16_t* block) {
#pragma GCC unroll 16
    for (int n = 0; n < jpeg::kBlockValues + kOverrun; n += kShorts) store(block + n, I16{});
  }

  alignas(64) std::array<int16_t, size_t{kCapacity} * kStride> coefficients_;
  Coefficients group_;
  Cursors cursors_{};
  int size_ = 0;
  int wanted_ = jpeg::kBlockValues;
};

}  // namespace headrace::HEADRACE_ISA
