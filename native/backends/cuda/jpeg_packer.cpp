#include "backends/cuda/jpeg_packer.h"

namespace headrace::HEADRACE_ISA {
namespace {

using cuda::HuffmanTable;
using cuda::Offset;
using jpeg::kBlockSide;

void build(const jpeg::Codebook& book, HuffmanTable& table) {
  table = {};
  uint32_t count = 0;
  for (const jpeg::Code& code : book.codes()) {
    const auto symbol = static_cast<uint16_t>(code.advance << 9 | code.size << 5 | code.length);
    table.symbols[count++] = code.legal ? symbol : 0;
    table.ends[code.length] = code.bits + 1;
    table.up_to[code.length] = count;
    if (const int spare = HuffmanTable::kWindow - code.length; spare >= 0 && code.legal) {
      std::fill_n(&table.quick[code.bits << spare], 1 << spare, symbol);
    }
  }
}

cuda::Chroma chroma_of(const jpeg::ScanHeader& scan) {
  const Size luma = scan.members[0].blocks;
  if (scan.member_count == 1) return cuda::Chroma::none;
  if (luma.width == 1) return cuda::Chroma::full;
  return luma.height == 1 ? cuda::Chroma::half_width : cuda::Chroma::half_both;
}

// The samples of some blocks, without those that only pad the image's last MCUs.
cuda::Plane plane_of(const jpeg::ComponentCover& cover, Offset samples) {
  const Rect blocks = cover.blocks;
  const auto [height, width] = cover.samples;
  return {samples,
          blocks.width * kBlockSide,
          blocks.top * kBlockSide,
          blocks.left * kBlockSide,
          std::min(blocks.bottom() * kBlockSide, height) - 1,
          std::min(blocks.right() * kBlockSide, width) - 1};
}

}  // namespace

const jpeg::Header* JpegPacker::accepted(const ImageHeader& image) {
  const auto* header = dynamic_cast<const jpeg::Header*>(&image);
  if (header == nullptr || header->is_progressive || header->is_rgb || header->scans.size() > 1)
    return nullptr;
  const jpeg::ScanHeader& scan = header->scans.front();
  const Size luma = scan.members[0].blocks;
  const bool has_single_chroma = scan.mcu_blocks == luma.area() + scan.member_count - 1;
  return has_single_chroma && luma.height <= luma.width && luma.width <= 2 ? header : nullptr;
}

void JpegPacker::pack(const jpeg::Header& header, Rect region, cuda::Conversion conversion,
                      const cuda::Target& target, cuda::SampleWriter& writer,
                      Stopwatch& stopwatch) {
  const jpeg::Cover cover = jpeg::find_cover(header, region, 1);
  const jpeg::ScanHeader& scan = header.scans.front();
  const Rect mcus = jpeg::mcus_of(scan, cover);
  scan_.index(scan, mcus, stopwatch);
  cuda::BlocksTask task = pack_mcus(scan, mcus, writer);
  cuda::ColourTask colour{
      {}, target, region.top, region.left, chroma_of(scan), header.size.width <= 4, conversion};
  for (int c = 0; c < header.component_count; ++c) {
    const jpeg::Member& member = scan.members[c];
    const Rect blocks = cover[c].blocks;
    if (c == 0 || member.ac != scan.members[c - 1].ac) {
      task.table = writer.add<HuffmanTable>({&table(scan, c), 1});
    }
    task.plane = writer.add_scratch(blocks.size().area() * jpeg::kBlockValues);
    task.columns = blocks.width;
    task.top = blocks.top - mcus.top * member.blocks.height;
    task.left = blocks.left - mcus.left * member.blocks.width;
    task.vertical = member.blocks.height - 1;
    task.horizontal = member.blocks.width - 1;
    task.first_block = member.first_block;
    std::ranges::copy(header.components[c].quantizers, task.quantizers.values);
    writer.add_task(0, cuda::Kernel::decode_blocks, task, blocks.size().area());
    colour.planes[c] = plane_of(cover[c], task.plane);
  }
  writer.add_task(1, cuda::Kernel::convert_colour, colour, region.size().area());
}

// Each row of MCUs is one stretch of the stream and of the index, so this only copies.
cuda::BlocksTask JpegPacker::pack_mcus(const jpeg::ScanHeader& scan, Rect mcus,
                                       cuda::SampleWriter& writer) const {
  cuda::BlocksTask task{};
  task.mcu_blocks = scan.mcu_blocks;
  task.row_blocks = mcus.width * scan.mcu_blocks;
  const size_t length = task.row_blocks;
  const auto first_block = [&](size_t row) {
    return ((mcus.top + row) * scan.mcus.width + mcus.left) * scan.mcu_blocks;
  };
  const auto stretch = [&](size_t row) {
    const uint32_t* starts = scan_.ac_starts(first_block(row));
    return Bytes(scan_.stream() + starts[0] / 8, scan_.stream() + divide_up(starts[length], 8U));
  };
  const size_t rows = mcus.height;
  size_t size = 0;
  for (size_t row = 0; row < rows; ++row) size += stretch(row).size();
  task.last_word = size / 4;
  task.stream = writer.extend<uint32_t>(task.last_word + 1);
  task.starts = writer.extend<uint32_t>(rows * length);
  task.dcs = writer.extend<int16_t>(rows * length);
  task.bits_omitted = writer.extend<uint32_t>(rows);
  for (size_t row = 0, done = 0; row < rows; ++row) {
    const Bytes bits = stretch(row);
    std::ranges::copy(bits, writer.at<uint8_t>(task.stream) + done);
    writer.at<uint32_t>(task.bits_omitted)[row] = 8 * (bits.data() - scan_.stream() - done);
    done += bits.size();
    const size_t first = first_block(row);
    std::copy_n(scan_.ac_starts(first), length, writer.at<uint32_t>(task.starts) + row * length);
    std::copy_n(scan_.dcs(first), length, writer.at<int16_t>(task.dcs) + row * length);
  }
  return task;
}

const HuffmanTable& JpegPacker::table(const jpeg::ScanHeader& scan, int component) {
  Table& table = tables_[component];
  if (table.spec != scan.members[component].ac) {
    build(scan_.slot(component).ac_book, table.built);
    table.spec = scan.members[component].ac;
  }
  return table.built;
}

}  // namespace headrace::HEADRACE_ISA
