// As much of io_uring as reading needs, on the bare system calls so that no library is required.
#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>

#include "io/reading.h"

namespace headrace {

// For one thread at a time.
class Ring {
 public:
  struct Completion {
    uint64_t tag;
    int32_t result;
  };

  // For up to `depth` calls at once. Null if the kernel refuses, or is older than Linux 5.11.
  static std::unique_ptr<Ring> open(unsigned depth);
  virtual ~Ring() = default;

  // The call's memory must stay valid until its completion has been taken.
  virtual void queue(const Call& call, uint64_t tag) = 0;
  // Starts the queued calls. Those that the page cache can serve are complete on return.
  virtual void submit() = 0;
  // Returns when there is a completion, or after `timeout`.
  virtual void wait(std::chrono::nanoseconds timeout) = 0;
  virtual std::optional<Completion> take() = 0;
};

}  // namespace headrace
