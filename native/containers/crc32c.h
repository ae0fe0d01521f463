#pragma once

#include <bit>
#include <cstdint>

#include "core/image.h"

namespace headrace {

// With the processor's own instruction, if it has one.
uint32_t crc32c(Bytes bytes);
uint32_t crc32c_by_table(Bytes bytes);

// The CRC as TFRecord stores it. Unlike a plain CRC, it is not zero for empty input.
inline uint32_t masked_crc(Bytes bytes) { return std::rotr(crc32c(bytes), 15) + 0xA282EAD8; }

}  // namespace headrace
