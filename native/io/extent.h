#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "core/image.h"
#include "io/file.h"
#include "io/identity.h"
#include "io/mapping.h"

namespace headrace {

struct Range {
  uint64_t offset = 0;
  uint64_t size = 0;
};

// A file in the cache ends with so much of its own name, unless it is cut off or another's.
constexpr size_t kTrailerBytes = 32;

// Where one sample's bytes lie.
struct Extent {
  std::string path;
  std::optional<Range> range;  // none for the whole file
  bool raw = false;            // pixels, which are used as they are and so worth mapping
  bool cached = false;         // the file is our own copy, and may go or be replaced at any time
  // Of the file, or of the one that it is a copy of. The sample index owns it.
  const Identity* identity = nullptr;
  bool stays_in_memory = false;  // so what is read beside these bytes isn't read in vain
};

// Bytes that were read or mapped, and what keeps them alive.
struct Content {
  Bytes bytes;
  std::shared_ptr<const void> owner;
  // If they are mapped. They then change with the file, for as long as they are used.
  const Mapping* mapping = nullptr;  // which is the owner
  std::shared_ptr<const File> mapped_file = nullptr;
};

}  // namespace headrace
