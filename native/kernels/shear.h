// A faster way for some of Pillow's warps.
#pragma once

#include "kernels/effects.h"

namespace headrace::HEADRACE_ISA {

// Does the warp if it is a filtered shear or shift along one direction, and says whether it was.
bool try_as_shear(const effect::PillowWarp& warp, Canvas& canvas);

}  // namespace headrace::HEADRACE_ISA
