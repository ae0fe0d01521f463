// Puts a planar row's channels side by side.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/rows.h"
#include "kernels/simd.h"

namespace headrace::HEADRACE_ISA {

// Writes width * channels bytes, and no more.
void interleave(const Row& row, size_t width, int channels, uint8_t* to);

}  // namespace headrace::HEADRACE_ISA
