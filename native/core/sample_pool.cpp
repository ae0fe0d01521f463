#include "core/sample_pool.h"

#include <pthread.h>

#include <iterator>
#include <map>
#include <mutex>
#include <set>
#include <utility>

#include "core/memory.h"

namespace headrace {
namespace {

constexpr size_t kChunk = size_t{16} << 20;
constexpr size_t kLargestPooled = kChunk / 4;
constexpr size_t kAlignment = 64;

class Pool {
 public:
  std::mutex mutex;

  uint8_t* take(size_t size) {
    const std::scoped_lock lock(mutex);
    auto fit = by_size_.lower_bound({size, nullptr});
    if (fit == by_size_.end()) {
      Memory chunk(kChunk);
      uint8_t* start = chunk.data();
      chunks_.emplace(start, std::move(chunk));
      add_gap(start, kChunk);
      fit = by_size_.lower_bound({size, nullptr});
    }
    const auto [room, start] = *fit;
    remove_gap(gaps_.find(start));
    if (room > size) add_gap(start + size, room - size);
    return start;
  }

  void give_back(uint8_t* start, size_t size) {
    decltype(chunks_)::node_type unused;  // unmapped once the lock is free
    const std::scoped_lock lock(mutex);
    // Chunks may happen to lie side by side, but no gap spans two.
    if (const auto after = gaps_.find(start + size);
        after != gaps_.end() && !chunks_.contains(after->first)) {
      size += after->second;
      remove_gap(after);
    }
    if (auto before = gaps_.lower_bound(start);
        before != gaps_.begin() && !chunks_.contains(start)) {
      if (--before; before->first + before->second == start) {
        start = before->first;
        size += before->second;
        remove_gap(before);
      }
    }
    if (size == kChunk) {
      unused = chunks_.extract(start);
    } else {
      add_gap(start, size);
    }
  }

 private:
  using Gaps = std::map<uint8_t*, size_t>;

  void add_gap(uint8_t* start, size_t size) {
    gaps_.emplace(start, size);
    by_size_.emplace(size, start);
  }

  void remove_gap(Gaps::iterator gap) {
    by_size_.erase({gap->second, gap->first});
    gaps_.erase(gap);
  }

  std::map<uint8_t*, Memory> chunks_;
  Gaps gaps_;
  std::set<std::pair<size_t, uint8_t*>> by_size_;
};

// It is never destroyed, as threads may outlive the program's statics.
Pool& pool() {
  static Pool* const shared = [] {
    const auto unlock = [] { pool().mutex.unlock(); };
    pthread_atfork([] { pool().mutex.lock(); }, unlock, unlock);
    return new Pool;  // NOLINT(*-owning-memory)
  }();
  return *shared;
}

}  // namespace

std::shared_ptr<uint8_t> pooled_bytes(size_t size) {
  if (size > kLargestPooled) {
    const std::shared_ptr<Memory> own = new_memory(size);
    return {own, own->data()};
  }
  size = round_up(size + 1, kAlignment);
  return {pool().take(size), [size](uint8_t* start) { pool().give_back(start, size); }};
}

}  // namespace headrace
