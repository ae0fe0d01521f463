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

cuda::Chroma chroma_of(const jpeg::Header& header) {
  const Size luma = header.components[0].blocks;
  if (header.component_count == 1) return cuda::Chroma::none;
  if (luma.width == 1) return cuda::Chroma::full;
  return luma.height == 1 ? cuda::Chroma::half_width : cuda::Chroma::half_both;
}

// The samples of some blocks, without those that only pad the image's last MCUs.
cuda::Plane plane_of(const jpeg::Header& header, int component, Rect blocks, Offset samples) {
  const Size luma = header.components[0].blocks;
  const Size own = header.components[component].blocks;
  const int height = divide_up(header.size.height, luma.height / own.height);
  const int width = divide_up(header.size.width, luma.width / own.width);
  return {samples,
          blocks.width * kBlockSide,
          blocks.top * kBlockSide,
          blocks.left * kBlockSide,
          std::min(blocks.bottom() * kBlockSide, height) - 1,
          std::min(blocks.right() * kBlockSide, width) - 1};
}

}  // namespace

void JpegPacker::pack(const jpeg::Header& header, Rect region, cuda::Conversion conversion,
                      const cuda::Target& target, cuda::SampleWriter& writer,
                      Stopwatch& stopwatch) {
  const jpeg::Cover cover = jpeg::find_cover(header, region);
  scan_.index(header, cover.mcus, stopwatch);
  cuda::BlocksTask task = pack_mcus(header, cover.mcus, writer);
  cuda::ColourTask colour{
      {}, target, region.top, region.left, chroma_of(header), header.size.width <= 4, conversion};
  for (int c = 0; c < header.component_count; ++c) {
    const jpeg::Component& component = header.components[c];
    const Rect blocks = cover.blocks[c];
    if (c == 0 || component.ac != header.components[c - 1].ac) {
      task.table = writer.add<HuffmanTable>({&table(header, c), 1});
    }
    task.plane = writer.add_scratch(blocks.size().area() * jpeg::kBlockValues);
    task.columns = blocks.width;
    task.top = blocks.top - cover.mcus.top * component.blocks.height;
    task.left = blocks.left - cover.mcus.left * component.blocks.width;
    task.vertical = component.blocks.height - 1;
    task.horizontal = component.blocks.width - 1;
    task.first_block = component.first_block;
    std::ranges::copy(component.quantizers, task.quantizers.values);
    writer.add_task(0, cuda::Kernel::decode_blocks, task, blocks.size().area());
    colour.planes[c] = plane_of(header, c, blocks, task.plane);
  }
  writer.add_task(1, cuda::Kernel::convert_colour, colour, region.size().area());
}

// Each row of MCUs is one stretch of the stream and of the index, so this only copies.
cuda::BlocksTask JpegPacker::pack_mcus(const jpeg::Header& header, Rect mcus,
                                       cuda::SampleWriter& writer) const {
  cuda::BlocksTask task{};
  task.mcu_blocks = header.mcu_blocks;
  task.row_blocks = mcus.width * header.mcu_blocks;
  const size_t length = task.row_blocks;
  const auto first_block = [&](size_t row) {
    return ((mcus.top + row) * header.mcus().width + mcus.left) * header.mcu_blocks;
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

const HuffmanTable& JpegPacker::table(const jpeg::Header& header, int component) {
  Table& table = tables_[component];
  if (table.spec != header.components[component].ac) {
    build(scan_.slot(component).ac_book, table.built);
    table.spec = header.components[component].ac;
  }
  return table.built;
}

}  // namespace headrace::HEADRACE_ISA
