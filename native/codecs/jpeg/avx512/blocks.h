// AVX-512 Huffman decoding: the BlockQueue of codecs/jpeg/blocks.h, with a block in each element.
//
// All blocks go through the 63 AC coefficients together, and each reads a symbol when it has used
// up its last. So an iteration yields one coefficient of every block, as the inverse DCT wants it.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "codecs/jpeg/avx512/ac_tables.h"
#include "codecs/jpeg/coefficients.h"
#include "kernels/simd.h"

namespace headrace::HEADRACE_ISA {

class BlockQueue {
 public:
  // An iteration is one chain of dependent instructions, so two vectors of blocks are interleaved.
  static constexpr int kGroups = 2;
  static constexpr int kCapacity = kGroups * kShorts;

  int size() const { return size_; }
  void clear(int wanted) {
    size_ = 0;
    wanted_ = wanted;
  }

  void add(std::span<const uint32_t> indices, const uint32_t* ac_starts, const int16_t* dcs) {
    const auto count = static_cast<int>(indices.size());
    for (int n = 0; n < count; ++n) {
      const size_t from = indices[n];
      starts_[size_ + n] = ac_starts[from];
      dcs_[size_ + n] = dcs[from];
    }
    size_ += count;
  }
  void decode(const jpeg::Codebook& book, const AcTables& tables, const uint8_t* stream);
  Coefficients& group(int number) { return groups_[number]; }

 private:
  std::array<Coefficients, kGroups> groups_;
  std::array<uint32_t, kCapacity> starts_{};
  std::array<int16_t, kCapacity> dcs_{};
  int size_ = 0;
  int wanted_ = jpeg::kBlockValues;
};

}  // namespace headrace::HEADRACE_ISA
