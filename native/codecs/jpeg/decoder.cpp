#include "codecs/jpeg/decoder.h"

#include "codecs/jpeg/cover.h"

namespace headrace::HEADRACE_ISA {
namespace {

using jpeg::kBlockSide;

// Blocks in a band: enough to repay caching a component's tables, and few enough to stay cached.
constexpr int kBandBlocks = 512;
constexpr int kNone = -1;

}  // namespace

void JpegDecoder::open(const jpeg::Header& header, Rect region, Stopwatch& stopwatch) {
  header_ = &header;
  stopwatch_ = &stopwatch;
  region_ = region;
  const jpeg::Cover cover = jpeg::find_cover(header, region);
  for (int c = 0; c < header.component_count; ++c) {
    Plane& plane = planes_[c];
    plane.blocks = cover.blocks[c];
    const int width = plane.blocks.width;
    plane.band_rows = std::min(divide_up(kBandBlocks, width), plane.blocks.height);
    // An odd number of cache lines spreads the 8 lines over the cache's sets.
    plane.line_stride = round_up(plane.band_rows * width, kShorts) * kBlockSide | 64;
    plane.strips.reserve(plane.bands.size() * kBlockSide * plane.line_stride + kRowSlack);
    plane.bands.fill(kNone);
    plane.recent_row = kNone;
    plane.idct.prepare(header.components[c].quantizers);
  }
  chroma_.reserve(planes_[1].blocks.width * 2 * kBlockSide, 2);
  rgb_.reserve(region.width, 3);
  scan_.index(header, cover.mcus, stopwatch);
  for (int c = 0; c < header.component_count; ++c) {
    AcSlot& slot = ac_slots_[scan_.slot_number(c)];
    if (slot.built_from == header.components[c].ac) continue;
    slot.tables.build(scan_.slot(c).ac_book);
    slot.built_from = header.components[c].ac;
  }
  stopwatch.lap(Stage::parse);
}

void JpegDecoder::decode_band(int component, int band, uint8_t* strip) {
  stopwatch_->lap(Stage::transform);
  const Plane& plane = planes_[component];
  const auto flush = [&] {
    queue_.decode(scan_.slot(component).ac_book, ac_slots_[scan_.slot_number(component)].tables,
                  scan_.stream());
    for (int n = 0; n * kShorts < queue_.size(); ++n, strip += ptrdiff_t{kShorts} * kBlockSide) {
      plane.idct.run(queue_.group(n), strip, plane.line_stride);
    }
    queue_.clear();
  };
  // An MCU is one or two blocks high and wide, so shifts and masks can replace division.
  const int vertical = header_->components[component].blocks.height - 1;
  const int horizontal = header_->components[component].blocks.width - 1;
  const size_t mcu_blocks = header_->mcu_blocks;
  const size_t row_blocks = header_->mcus().width * mcu_blocks;
  const Rect blocks = plane.blocks;
  const int top = blocks.top + band * plane.band_rows;
  queue_.clear();
  for (int row = top; row < std::min(top + plane.band_rows, blocks.bottom()); ++row) {
    const size_t first = (row >> vertical) * row_blocks +
                         header_->components[component].first_block +
                         ((row & vertical) << horizontal);
    for (int left = blocks.left; left < blocks.right();) {
      const int count = std::min(blocks.right() - left, BlockQueue::kCapacity - queue_.size());
      const size_t lead = first + (left >> horizontal) * mcu_blocks;
      const size_t odd = left & horizontal;
      queue_.add(count, scan_.ac_starts(lead), scan_.dcs(lead), [=](size_t n) {
        return ((n + odd) >> horizontal) * mcu_blocks + ((n + odd) & horizontal);
      });
      left += count;
      if (queue_.size() == BlockQueue::kCapacity) flush();
    }
  }
  if (queue_.size() > 0) flush();
  stopwatch_->lap(Stage::decode);
}

inline const uint8_t* JpegDecoder::samples(int component, int y) {
  Plane& plane = planes_[component];
  const int row = (y >> 3) - plane.blocks.top;
  if (row != plane.recent_row) seek(component, row);
  return plane.recent_line + (y & 7) * plane.line_stride;
}

void JpegDecoder::seek(int component, int row) {
  Plane& plane = planes_[component];
  const int band = row / plane.band_rows;
  uint8_t* strip = plane.strips.data() + plane.line_stride * kBlockSide * (band % 2);
  if (plane.bands[band % 2] != band) {
    decode_band(component, band, strip);
    plane.bands[band % 2] = band;
  }
  plane.recent_row = row;
  plane.recent_line = strip + ptrdiff_t{row % plane.band_rows} * plane.blocks.width * kBlockSide;
}

// A chroma component's row at full resolution, from the region's first column on.
const uint8_t* JpegDecoder::full_chroma(int component, int y) {
  const Size factor = header_->components[0].blocks;
  const Rect blocks = planes_[component].blocks;
  const int left = blocks.left * kBlockSide;
  const uint8_t* near = samples(component, y >> (factor.height - 1));
  if (factor.width == 1) return near + (region_.left - left);

  uint8_t* out = chroma_[component - 1];
  const int count = std::min(blocks.right() * kBlockSide, divide_up(header_->size.width, 2)) - left;
  if (header_->size.width <= 4) {  // libjpeg repeats so narrow an image's samples
    for (int x = 0; x < 2 * count; ++x) out[x] = near[x / 2];
  } else if (factor.height == 1) {
    upsampler_.double_row(near, nullptr, count, out);
  } else {
    const int last = divide_up(header_->size.height, 2) - 1;
    const int far = std::clamp(y / 2 + (y % 2 == 0 ? -1 : 1), 0, last);
    upsampler_.double_row(near, samples(component, far), count, out);
  }
  return out + (region_.left - 2 * left);
}

Row JpegDecoder::row(int y) {
  y += region_.top;
  const uint8_t* luma = samples(0, y) + region_.left % kBlockSide;
  if (header_->component_count == 1) return {luma};
  ycbcr_to_rgb({luma, full_chroma(1, y), full_chroma(2, y)}, region_.width, rgb_);
  return rgb_.row();
}

}  // namespace headrace::HEADRACE_ISA
