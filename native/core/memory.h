#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <type_traits>

#include "core/image.h"

namespace headrace {

// Uninitialised bytes that start on a cache line. Large blocks come straight from the kernel, so
// that they get huge pages and freeing one really gives it back.
class Memory {
 public:
  Memory() = default;
  explicit Memory(size_t size);

  uint8_t* data() const { return data_.get(); }
  size_t size() const { return data_ ? data_.get_deleter().size : 0; }
  Bytes bytes() const { return {data(), size()}; }

 private:
  struct Release {
    size_t size;
    void operator()(uint8_t* data) const;
  };
  std::unique_ptr<uint8_t, Release> data_;
};

using Allocate = std::function<std::shared_ptr<Memory>(size_t)>;
inline std::shared_ptr<Memory> new_memory(size_t size) { return std::make_shared<Memory>(size); }

// Working room that one thread reuses from sample to sample.
template <class T>
class Scratch {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  // Room for `count` values. What was there may be lost.
  T* reserve(size_t count) {
    if (count * sizeof(T) > memory_.size()) {
      memory_ = {};
      memory_ = Memory(count * sizeof(T));
    }
    return data();
  }
  T* data() const { return reinterpret_cast<T*>(memory_.data()); }

 private:
  Memory memory_;
};

}  // namespace headrace
