#pragma once

#include <span>

#include "backends/workspace.h"

namespace headrace {

// Runs the plans of one batch's images. Threads may write different slots at once.
class Backend {
 public:
  virtual ~Backend() = default;
  // Is called once the batch's shape is known, before any write(). Throws std::bad_alloc.
  virtual void reserve(const Stacks& stacks, size_t most_bytes) = 0;
  // Throws Declined or SampleFailure.
  virtual void write(const Scene& scene, const Stacks& stacks, size_t slot, Workspace& workspace,
                     Stopwatch& stopwatch) = 0;
  virtual void clear(size_t /*slot*/) {}
  virtual void clear() {}

  // Makes the results go into `memory`, such as pinned pages, as far as they fit. Anything already
  // written is moved there, in which case no write() may be under way.
  virtual void borrow(std::span<uint8_t> memory) = 0;
  virtual size_t size() const = 0;
};

}  // namespace headrace
