// What kernels include: kernels/vectors.h, and its operations for this processor.
//
// Note [Instruction sets]: every file that includes this one is compiled once for each instruction
// set, into the namespace HEADRACE_ISA. A vector is one, two or four "lanes" of 16 bytes. Zips,
// packs and shuffles act within each lane, so a kernel written for lanes runs at any width. All
// arithmetic is integer or a single IEEE operation, so all instruction sets give the same bytes.
#pragma once

#include "kernels/vectors.h"

#ifdef HEADRACE_X86
#include "kernels/simd_x86.h"
#else
#include "kernels/simd_neon.h"
#endif
