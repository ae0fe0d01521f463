#pragma once

#include "codecs/jpeg/header.h"

namespace headrace::jpeg {

// The orientation, from 1 to 8, that Pillow would find: EXIF's, else XMP's, else 1. Throws Declined
// if the EXIF data is so damaged that Pillow's answer is uncertain.
int find_orientation(const Header& header);

}  // namespace headrace::jpeg
