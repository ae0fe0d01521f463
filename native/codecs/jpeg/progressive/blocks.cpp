#include "codecs/jpeg/progressive/blocks.h"

namespace headrace::HEADRACE_ISA {

using jpeg::kBlockValues;

void ProgressiveBlocks::open(const jpeg::Header& header, const jpeg::Cover& cover,
                             Stopwatch& stopwatch) {
  header_ = &header;
  cover_ = &cover;
  stopwatch.lap(Stage::parse);
  dc_.decode(header, cover);
  stopwatch.lap(Stage::decode);
  scans_.resize(std::max(scans_.size(), header.scans.size()));
  for (int c = 0; c < header.component_count; ++c) {
    progress_[c].scans.clear();
    progress_[c].next_row = 0;
    // A draft needs only its own coefficients, and the masks for reading the scans that refine
    // them.
    uint64_t needed = ~uint64_t{0} >> (kBlockValues - cover[c].coefficients);
    for (size_t n = header.scans.size(); n-- > 0;) {
      const jpeg::ScanHeader& scan = header.scans[n];
      if (scan.first == 0 || scan.members[0].component != c || (band_of(scan) & needed) == 0)
        continue;
      if (scan.refines) needed |= band_of(scan);
      scans_[n].open(scan);
      progress_[c].scans.push_back(&scans_[n]);
    }
  }
}

void ProgressiveBlocks::decode(int component, int top, int bottom, BlockSink& sink) {
  const Rect blocks = (*cover_)[component].blocks;
  while (progress_[component].next_row < top) decode_row(component, {});
  // Blocks wait here until there are enough for a group.
  int16_t* waiting = coefficients_.reserve(size_t{kBlockValues} * (blocks.width + kShorts));
  ptrdiff_t count = 0;
  const auto put = [&](ptrdiff_t first) {
    transpose_blocks<kBlockValues>(waiting + first * kBlockValues,
                                   (*cover_)[component].coefficients, group_);
    sink.put(group_);
  };
  const int16_t* dcs = dc_.values(component) + ptrdiff_t{top - blocks.top} * blocks.width;
  for (int y = top; y < bottom; ++y) {
    int16_t* row = waiting + count * kBlockValues;
    std::fill_n(row, blocks.width * kBlockValues, 0);
    for (ptrdiff_t x = 0; x < blocks.width; ++x) row[x * kBlockValues] = *dcs++;
    decode_row(component, {{}, blocks.left, blocks.right(), row});
    count += blocks.width;
    ptrdiff_t done = 0;
    for (; done + kShorts <= count; done += kShorts) put(done);
    if (done > 0) std::copy(waiting + done * kBlockValues, waiting + count * kBlockValues, waiting);
    count -= done;
  }
  if (count == 0) return;
  std::fill(waiting + count * kBlockValues, waiting + ptrdiff_t{kShorts} * kBlockValues, 0);
  put(0);
}

void ProgressiveBlocks::decode_row(int component, BlockRow row) {
  const size_t width = header_->components[component].blocks.width;
  row.masks = {masks_.reserve(width), width};
  std::ranges::fill(row.masks, 0);
  auto& [scans, next_row] = progress_[component];
  for (size_t n = scans.size(); n-- > 0;) scans[n]->decode(row);
  ++next_row;
}

}  // namespace headrace::HEADRACE_ISA
