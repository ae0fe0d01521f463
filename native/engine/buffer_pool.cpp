#include "engine/buffer_pool.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "core/forks.h"

namespace headrace {
namespace {

constexpr size_t kSmallestPooled = size_t{16} << 10;
constexpr size_t kSpareBytes = size_t{64} << 20;  // of each size

}  // namespace

// A fork, such as a DataLoader's, makes all memory copy-on-write, in small pages. Writing to a
// buffer then costs many times what a new one does, so buffers from before a fork are dropped.
std::shared_ptr<Memory> BufferPool::take(size_t size) {
  const uint64_t forks = forks_so_far();
  std::unique_ptr<Memory> buffer;
  {
    const std::scoped_lock lock(mutex_);
    if (std::exchange(forks_, forks) != forks) spares_.clear();
    if (!spares_.empty()) {
      buffer = std::move(spares_.back());
      spares_.pop_back();
    }
  }
  if (!buffer || buffer->size() < size) buffer = std::make_unique<Memory>(size);
  return {buffer.release(), [pool = shared_from_this(), forks](Memory* used) {
            pool->give_back(std::unique_ptr<Memory>(used), forks);
          }};
}

void BufferPool::give_back(std::unique_ptr<Memory> buffer, uint64_t forks) {
  if (forks != forks_so_far()) return;  // in a child, the lock's holder may not exist
  const std::scoped_lock lock(mutex_);
  if (forks == forks_ && spares_.size() < most_spares_) spares_.push_back(std::move(buffer));
}

void BufferPool::close() {
  const std::scoped_lock lock(mutex_);
  most_spares_ = 0;
  spares_.clear();
}

SizedPools::SizedPools() {
  for (size_t size = kSmallestPooled; size <= kSpareBytes; size += std::bit_floor(size) / 4) {
    sizes_.push_back(size);
    pools_.push_back(std::make_shared<BufferPool>(kSpareBytes / size));
  }
}

std::shared_ptr<Memory> SizedPools::take(size_t size) const {
  if (size < sizes_.front() || size > sizes_.back()) return std::make_shared<Memory>(size);
  const auto fitting = std::ranges::lower_bound(sizes_, size);
  return pools_[fitting - sizes_.begin()]->take(*fitting);
}

void SizedPools::close() const {
  for (const auto& pool : pools_) pool->close();
}

}  // namespace headrace
