#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "core/memory.h"

namespace headrace {

// Recycles batch memory, because fresh pages cost more to fault in than to fill. A buffer comes
// back only when its last reference is gone, and may outlive the pool.
class BufferPool : public std::enable_shared_from_this<BufferPool> {
 public:
  explicit BufferPool(size_t most_spares) : most_spares_(most_spares) {}

  std::shared_ptr<Memory> take(size_t size);
  // Frees the spares, and keeps no more.
  void close();

 private:
  void give_back(std::unique_ptr<Memory> buffer, uint64_t forks);

  std::mutex mutex_;
  size_t most_spares_;
  uint64_t forks_ = 0;  // the fork count when the spares were made
  std::vector<std::unique_ptr<Memory>> spares_;
};

// Recycles blocks of any size, for samples that are handed to the user one by one.
class SizedPools {
 public:
  SizedPools();

  // The block may be up to a quarter larger.
  std::shared_ptr<Memory> take(size_t size) const;
  void close() const;

 private:
  std::vector<size_t> sizes_;
  std::vector<std::shared_ptr<BufferPool>> pools_;
};

}  // namespace headrace
