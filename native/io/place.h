#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "core/image.h"

namespace headrace {

struct Range {
  uint64_t offset = 0;
  uint64_t size = 0;
};

// A file in the cache ends with so much of its own name, unless it is cut off or another's.
constexpr size_t kTrailerBytes = 32;

// Where one sample's bytes lie.
struct Place {
  std::string path;
  std::optional<Range> range;  // none for the whole file
  bool raw = false;            // pixels, which are used as they are and so worth mapping
  bool cached = false;         // the file is our own copy, and may go or be replaced at any time
  // If given, a file of another size is refused: nothing in these bytes would show that they moved.
  std::optional<uint64_t> file_size = std::nullopt;
  bool stays_in_memory = false;  // so what is read beside these bytes isn't read in vain
};

// Bytes that were read or mapped, and what keeps them alive.
struct Content {
  Bytes bytes;
  std::shared_ptr<const void> owner;
};

}  // namespace headrace
