#include "codecs/jpeg/cover.h"

#include <algorithm>
#include <utility>

namespace headrace::jpeg {
namespace {

// Along one axis, the first block and the number of blocks that hold pixels `first` up to `end`.
// Upsampling reads one sample more on the outer side of each end pixel.
std::pair<int, int> blocks_for(int first, int end, int length, bool halved) {
  if (halved) {
    first = std::max(first - 1, 0) / 2;
    end = std::min(end / 2 + 1, divide_up(length, 2));
  }
  return {first / kBlockSide, divide_up(end, kBlockSide) - first / kBlockSide};
}

}  // namespace

Cover find_cover(const Header& header, Rect region) {
  const Size luma = header.components[0].blocks;
  Cover cover;
  for (int c = 0; c < header.component_count; ++c) {
    const Size per_mcu = header.components[c].blocks;
    const auto [top, height] =
        blocks_for(region.top, region.bottom(), header.size.height, per_mcu.height < luma.height);
    const auto [left, width] =
        blocks_for(region.left, region.right(), header.size.width, per_mcu.width < luma.width);
    cover.blocks[c] = {top, left, height, width};
  }
  // The last component has one block in each MCU, and upsampling makes it reach the farthest.
  cover.mcus = cover.blocks[header.component_count - 1];
  return cover;
}

}  // namespace headrace::jpeg
