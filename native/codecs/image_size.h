// Finds an image's size and orientation from as little of its file as the format allows.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "core/image.h"

namespace headrace {

// Gives `count` bytes from `offset` on, or fewer where the file ends. They last until its next
// call.
using ReadPart = std::function<Bytes(uint64_t offset, size_t count)>;

// For JPEG, PNG and WebP; the channels are left at 0. There is none for other formats, or where
// only Pillow can tell. The pixels are not checked.
std::optional<Origin> read_image_size(const ReadPart& read, uint64_t file_bytes);
std::optional<Origin> read_image_size(Bytes file);

}  // namespace headrace
