#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <numeric>
#include <span>
#include <vector>

#include "plan/random.h"

namespace headrace {

// A shuffle of 0..size-1 that takes no memory and can be read at any position.
//
// A Feistel network permutes the numbers of a fixed bit width, whatever its round function is.
// Applying it again until the result is below `size` ("cycle walking") keeps it a permutation.
class Permutation {
 public:
  Permutation(uint64_t size, Random random)
      : size_(size), half_(std::max(kLeastHalf, (static_cast<int>(std::bit_width(size)) + 1) / 2)) {
    for (uint64_t& key : keys_) key = random.next();
  }

  // Replaces each position, which must be below the size, with its shuffled index. Each round takes
  // all that are still too large, so the processor overlaps their long chains of multiplications.
  void apply(std::span<int64_t> positions) const {
    std::vector<int64_t*> open(positions.size());
    std::iota(open.begin(), open.end(), positions.data());
    while (!open.empty()) {
      for (const uint64_t key : keys_) {
        for (int64_t* value : open) *value = static_cast<int64_t>(scramble(*value, key));
      }
      std::erase_if(open,
                    [&](const int64_t* value) { return static_cast<uint64_t>(*value) < size_; });
    }
  }

 private:
  static constexpr int kLeastHalf = 4;  // narrower networks favour some orders

  uint64_t scramble(uint64_t x, uint64_t key) const {
    const uint64_t mask = (uint64_t{1} << half_) - 1;
    const uint64_t right = x & mask;
    return right << half_ | (((x >> half_) ^ Random::mix(right ^ key)) & mask);
  }

  uint64_t size_;
  int half_;
  std::array<uint64_t, 8> keys_{};
};

}  // namespace headrace
