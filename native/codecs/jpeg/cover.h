// The blocks that a region's pixels are made from.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "codecs/jpeg/header.h"
#include "core/image.h"

namespace headrace::jpeg {

struct ComponentCover {
  Rect blocks;
  Size block_size;       // the samples made of a block, which are fewer in a draft
  int coefficients = 0;  // how many of each block those need
  Size upsampling;       // the pixels that one such sample stands for
  bool smooth = false;   // whether upsampling interpolates, or else repeats
  Size samples;          // of the whole image
};

using Cover = std::array<ComponentCover, kMaxComponents>;

// `region` and `reduction` are as in Part.
Cover find_cover(const Header& header, Rect region, int reduction);

// The scan's MCUs that hold the cover's blocks.
Rect mcus_of(const ScanHeader& scan, const Cover& cover);

// The column_offset() of each column of `blocks`.
void find_columns(const ScanHeader& scan, const Member& member, Rect blocks,
                  std::vector<uint32_t>& columns);

}  // namespace headrace::jpeg
