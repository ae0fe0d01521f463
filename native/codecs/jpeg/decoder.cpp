#include "codecs/jpeg/decoder.h"

namespace headrace::HEADRACE_ISA {

void JpegDecoder::open(const jpeg::Header& header, Rect region, int reduction,
                       Stopwatch& stopwatch) {
  header_ = &header;
  region_ = region;
  cover_ = jpeg::find_cover(header, region, reduction);
  BlockSource& source =
      header.is_progressive ? static_cast<BlockSource&>(progressive_) : sequential_;
  source.open(header, cover_, stopwatch);
  for (int c = 0; c < header.component_count; ++c) {
    planes_[c].open(source, c, header.components[c].quantizers, cover_[c], stopwatch);
  }
  rgb_.reserve(region.width, 3);
  stopwatch.lap(Stage::parse);
}

Row JpegDecoder::row(int y) {
  Row stored{};
  for (int c = 0; c < header_->component_count; ++c) {
    stored[c] = planes_[c].pixels(region_.top + y, region_.left);
  }
  if (header_->component_count == 1 || header_->is_rgb) return stored;
  ycbcr_to_rgb(stored, region_.width, rgb_);
  return rgb_.row();
}

}  // namespace headrace::HEADRACE_ISA
