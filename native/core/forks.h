// A forked child inherits our objects, but none of the threads that use them or hold their locks.
#pragma once

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <cstdint>

namespace headrace {

// The process in which this object was made.
class Process {
 public:
  bool inherited() const { return getpid() != id_; }

 private:
  pid_t id_ = getpid();
};

// Counts the forks since the first call. The count rises in both the parent and the child.
inline uint64_t forks_so_far() {
  static std::atomic<uint64_t> forks = 0;
  [[maybe_unused]] static const int watching = pthread_atfork([] { ++forks; }, nullptr, nullptr);
  return forks;
}

}  // namespace headrace
