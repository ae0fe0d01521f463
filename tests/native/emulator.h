// Runs the GPU's own kernel source on the host, one thread at a time, in a shuffled order.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <numeric>
#include <random>
#include <string_view>
#include <vector>

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): CUDA's names
#define __global__ inline
#define __launch_bounds__(...)
#define __shared__ static

inline struct {
  uint32_t x;
} blockIdx, threadIdx;

inline uint32_t __byte_perm(uint32_t low, uint32_t high, uint32_t picks) {
  const uint64_t bytes = uint64_t{high} << 32 | low;
  uint32_t picked = 0;
  for (int n = 0; n < 4; ++n) picked |= (bytes >> 8 * (picks >> 4 * n & 7) & 255) << 8 * n;
  return picked;
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

#include "backends/cuda/device/kernels.cu"

namespace headrace::testing {

struct Arguments {
  uint8_t* packed_batch;
  uint8_t* scratch;
  uint8_t* images;
  uint64_t entries;
  uint32_t count;
};

inline void emulate(std::string_view name, uint32_t tiles, uint32_t threads,
                    const Arguments& given) {
  using namespace cuda;
  static const std::map<std::string_view, decltype(&decode_blocks)> kKernels = {
      {"decode_blocks", decode_blocks}, {"convert_colour", convert_colour},
      {"unpack_pixels", unpack_pixels}, {"pick_pixels", pick_pixels},
      {"filter_pixels", filter_pixels}, {"reduce_pixels", reduce_pixels}};
  const auto kernel = kKernels.at(name);
  std::minstd_rand random(tiles);
  const auto shuffled = [&](uint32_t count) {
    std::vector<uint32_t> order(count);
    std::iota(order.begin(), order.end(), 0);
    std::shuffle(order.begin(), order.end(), random);
    return order;
  };
  const std::vector<uint32_t> lanes = shuffled(threads);
  for (const uint32_t tile : shuffled(tiles)) {
    blockIdx.x = tile;
    const uint32_t turn = random();
    for (const uint32_t lane : lanes) {
      threadIdx.x = (lane + turn) % threads;
      kernel(given.packed_batch, given.scratch, given.images, given.entries, given.count);
    }
  }
}

}  // namespace headrace::testing
