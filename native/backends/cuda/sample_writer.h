// Builds one packed sample, in reused memory that stays in the cache.
#pragma once

#include <algorithm>
#include <cstring>
#include <span>
#include <utility>
#include <vector>

#include "backends/cuda/packed_batch.h"
#include "core/memory.h"

namespace headrace::cuda {

class SampleWriter {
 public:
  void clear() {
    size_ = scratch_ = 0;
    work_.clear();
  }

  // Appends room for `count` values. This invalidates earlier pointers from at().
  template <class T>
  Offset extend(size_t count) {
    const size_t offset = size_;
    const size_t size = size_ + round_up(count * sizeof(T), kAlignment);
    if (size > memory_.size()) {
      Memory larger(2 * size);
      std::copy_n(memory_.data(), size_, larger.data());
      memory_ = std::move(larger);
    }
    size_ = size;
    return offset;
  }
  template <class T>
  T* at(Offset offset) const {
    return reinterpret_cast<T*>(memory_.data() + offset);
  }
  template <class T>
  Offset add(std::span<const T> values) {
    const Offset offset = extend<T>(values.size());
    std::memcpy(at<T>(offset), values.data(), values.size_bytes());
    return offset;
  }
  template <class Task>
  void add_task(uint32_t phase, Kernel kernel, const Task& task, int64_t items) {
    const auto offset = static_cast<uint32_t>(add<Task>({&task, 1}));
    work_.push_back({phase, kernel, offset, static_cast<uint32_t>(items)});
  }
  Offset add_scratch(size_t size) {
    return std::exchange(scratch_, scratch_ + round_up(size, kAlignment));
  }

  Bytes bytes() const { return {memory_.data(), size_}; }
  size_t scratch() const { return scratch_; }
  const std::vector<Work>& work() const { return work_; }

 private:
  Memory memory_;
  size_t size_ = 0;
  size_t scratch_ = 0;
  std::vector<Work> work_;
};

}  // namespace headrace::cuda
