// Prefetches the rows ahead while a kernel works, so that loading and computing overlap.
//
// A core can wait for only so many cache lines, and a burst of requests stalls it. So every loop
// makes three requests at a time, whatever it is working on.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "core/image.h"

namespace headrace::HEADRACE_ISA {

class Lookahead {
 public:
  // Skips the first rows, which the kernel reads at once; in a clip, the previous frame has
  // prefetched them. With a stride and a length of 0, it never advances.
  Lookahead(const void* data, ptrdiff_t stride, size_t length)
      : data_(reinterpret_cast<uintptr_t>(data)), stride_(stride), length_(length) {
    go_to(kBlockRows);
  }

  // Reports the row that the kernel has reached. The smaller the prefetches' lead, the further
  // apart they are, so they settle at the kernel's own speed.
  void follow(size_t row) {
    if (length_ == 0) return;
    if (row_ + kBlockRows <= row) go_to(row / kBlockRows * kBlockRows);
    const size_t missing = std::max(row + kMostLead, row_) - row_;
    pace_ = std::min(missing * kPaceForRow, kCacheLine);
  }

  // Spreads kSteps calls of step() evenly over the kTurns iterations of an unrolled loop.
  template <size_t kSteps, size_t kTurns>
  [[gnu::always_inline]] void take_share(size_t turn) {
    const size_t count = divide_up((turn + 1) * kSteps, kTurns) - divide_up(turn * kSteps, kTurns);
#pragma GCC unroll 8
    for (size_t n = 0; n < count; ++n) step();
  }

 private:
  static constexpr size_t kCacheLine = 64;
  static constexpr size_t kRequests = 3;  // prefetches in each call of step()
  static constexpr size_t kBlockRows = 4;
  static constexpr size_t kMostLead = 26;  // in rows
  static constexpr size_t kPaceForRow = 3;

  [[gnu::always_inline]] void step() {
#pragma GCC unroll 4
    for (size_t n = 0; n < kRequests; ++n) fetch(at_ + n * pace_);
    at_ += kRequests * pace_;
    if (at_ > row_end_) [[unlikely]]
      go_to(row_ + 1);
  }

  // Prefetches into the L2 cache. Addresses are integers because they may lie outside the array.
  [[gnu::always_inline]] static void fetch(uintptr_t address) {
    __builtin_prefetch(std::bit_cast<const void*>(address), 0, 2);
  }

  void go_to(size_t row) {
    row_ = row;
    at_ = data_ + row * stride_;
    row_end_ = at_ + length_;
  }

  uintptr_t data_;
  uintptr_t stride_;  // a negative one wraps around
  size_t length_;
  size_t row_ = 0;
  uintptr_t at_ = 0;
  uintptr_t row_end_ = 0;
  size_t pace_ = 0;  // bytes that a request moves on
};

}  // namespace headrace::HEADRACE_ISA
