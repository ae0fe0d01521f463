#pragma once

#include <cstdint>

#include "core/image.h"

namespace headrace::png {

// The CRC of zlib and PNG.
uint32_t crc32(Bytes bytes);

}  // namespace headrace::png
