#include "codecs/jpeg/cover.h"

#include <algorithm>
#include <bit>

namespace headrace::jpeg {
namespace {

// In a draft, a subsampled component is reduced less than the others, to save upsampling it.
int spared_reduction(int subsampling, int reduction) {
  return std::has_single_bit(static_cast<unsigned>(subsampling)) ? std::min(subsampling, reduction)
                                                                 : 1;
}

// A draft is shrunk by two again, which leaves next to nothing of the later coefficients. Chroma
// has hardly any of them to begin with.
int coefficients_for(Size block_size, bool is_subsampled) {
  const int side = std::max(block_size.height, block_size.width);
  if (side == 4) return is_subsampled ? 10 : 19;
  return side == 1 ? 1 : side == 2 ? 5 : kBlockValues;
}

// libjpeg interpolates only where it doubles, and not across an image of a few pixels.
bool is_smooth(Size upsampling, Size samples) {
  if (upsampling.height > 2 || upsampling.width > 2) return false;
  return upsampling.width == 2 ? samples.width > 2 : upsampling.height == 2;
}

}  // namespace

Cover find_cover(const Header& header, Rect region, int reduction) {
  const Size size = divide_up(header.size, Size{reduction, reduction});
  Cover cover;
  for (int c = 0; c < header.component_count; ++c) {
    const Size subsampling = header.components[c].subsampling;
    const Size spared{spared_reduction(subsampling.height, reduction),
                      spared_reduction(subsampling.width, reduction)};
    ComponentCover& own = cover[c];
    own.block_size = spared * Size{kBlockSide / reduction, kBlockSide / reduction};
    own.coefficients = coefficients_for(own.block_size, subsampling.area() > 1);
    own.upsampling = divide_up(subsampling, spared);
    own.samples = divide_up(size, own.upsampling);
    own.smooth = is_smooth(own.upsampling, own.samples);
    // Interpolation also reads the samples of the pixels around the region.
    const Size margin =
        own.smooth ? Size{own.upsampling.height - 1, own.upsampling.width - 1} : Size{};
    const int top = std::max(region.top - margin.height, 0);
    const int left = std::max(region.left - margin.width, 0);
    const Rect read{top, left, std::min(region.bottom() + margin.height, size.height) - top,
                    std::min(region.right() + margin.width, size.width) - left};
    own.blocks = read.cells(own.upsampling * own.block_size);
  }
  return cover;
}

Rect mcus_of(const ScanHeader& scan, const Cover& cover) {
  const auto own = [&](const Member& member) {
    return cover[member.component].blocks.cells(member.blocks);
  };
  Rect mcus = own(scan.members[0]);
  for (const Member& member : scan.own_members().subspan(1)) mcus = mcus.joined(own(member));
  return mcus;
}

void find_columns(const ScanHeader& scan, const Member& member, Rect blocks,
                  std::vector<uint32_t>& columns) {
  columns.resize(blocks.width);
  const int period = member.blocks.width;
  for (int x = 0; x < blocks.width; ++x) {
    columns[x] = x < period ? scan.column_offset(member, blocks.left + x)
                            : columns[x - period] + scan.mcu_blocks;
  }
}

}  // namespace headrace::jpeg
