#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "core/image.h"
#include "io/file.h"
#include "io/identity.h"
#include "io/mapping.h"

namespace headrace {

struct Range {
  uint64_t offset = 0;
  uint64_t size = 0;
};

// A cached file ends with this many bytes of its own name, which exposes a cut-off or wrong file.
constexpr size_t kTrailerBytes = 32;

// Where one sample's bytes lie.
struct Extent {
  std::string path;
  std::optional<Range> range;  // none for the whole file
  bool raw = false;            // pixels, which are used as they are and so worth mapping
  bool cached = false;         // the file is our own copy, and may vanish or be replaced any time
  // The identity of the file, or of its original if it is a copy. The sample index owns it.
  const Identity* identity = nullptr;
  bool stays_in_memory = false;  // the data fits in memory, so read-ahead isn't wasted
  // If set, the bytes are these, and there is no file to open. The owner keeps them alive.
  std::optional<Bytes> memory = std::nullopt;
  std::shared_ptr<const void> owner = nullptr;
  bool leaves_long_video = false;  // if the whole file is one, only its signature is read

  static Extent in_memory(Bytes bytes, std::shared_ptr<const void> owner) {
    return {.path = {}, .range = {}, .memory = bytes, .owner = std::move(owner)};
  }
};

// Bytes that were read or mapped, and what keeps them alive.
struct Content {
  Bytes bytes;
  std::shared_ptr<const void> owner;
  // Set only for mapped bytes, which change with the file for as long as they are used.
  const Mapping* mapping = nullptr;  // the same object as `owner`
  std::shared_ptr<const File> mapped_file = nullptr;
  bool is_signature = false;  // of a long video
};

}  // namespace headrace
