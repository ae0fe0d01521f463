#pragma once

#include "core/image.h"

namespace headrace {

// The orientation, from 1 to 8, that Pillow would find: EXIF's, else XMP's, else 1. `exif` is the
// TIFF structure. Throws Declined if that is so damaged that Pillow's answer is uncertain.
int find_orientation(Bytes exif, Bytes xmp);

}  // namespace headrace
