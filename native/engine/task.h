// One sample on its way.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "containers/sample_index.h"
#include "core/stopwatch.h"
#include "engine/batch.h"
#include "io/reading.h"

namespace headrace {

struct Task {
  std::shared_ptr<Batch> batch;
  size_t slot = 0;
  uint64_t position = 0;
  std::shared_ptr<const SampleIndex> sample_index;  // null if Python fetches the sample
  size_t number = 0;

  Content content;
  Input image;                         // within the content, once that is unpacked
  std::string failure;                 // of reading or unpacking
  bool cached = false;                 // it is read from our own copy, which Python can make again
  const Identity* identity = nullptr;  // as in Extent
  std::string declined;                // why our decoder left it to Pillow

  Reading start_reading(Storage& storage) {
    Extent extent = sample_index->extent(number);
    cached = extent.cached;
    identity = extent.identity;
    return {std::move(extent), storage};
  }

  // Whether the content is mapped, and may have changed or gone while it was used.
  bool mapping_is_stale() const {
    if (content.mapping == nullptr) return false;
    if (content.mapping->damaged()) return true;
    return !cached && identity != nullptr && !identity->matches(content.mapped_file->descriptor());
  }
};

// More than a read from the page cache takes.
inline Clock::duration cached_read_time(size_t bytes) {
  return std::chrono::microseconds(20) + std::chrono::nanoseconds(bytes / 2);
}

}  // namespace headrace
