#include "codecs/jpeg/scan.h"

namespace headrace::HEADRACE_ISA {
namespace {

using Tables = std::array<const Scan::Slot*, jpeg::kMaxComponents>;

// Sums the DC differences into DC values, and moves each block's start past its DC symbol.
template <int kMcuBlocks>
void sum_interval(Tables tables, const uint8_t* stream, uint32_t* starts, int16_t* dcs,
                  size_t blocks) {
  constexpr int kLumaBlocks = std::max(kMcuBlocks - 2, 1);
  std::array<int16_t, jpeg::kMaxComponents> sums{};
  for (const uint32_t* end = starts + blocks; starts < end;
       starts += kMcuBlocks, dcs += kMcuBlocks) {
#pragma GCC unroll 6
    for (int block = 0; block < kMcuBlocks; ++block) {
      const int c = std::max(block + 1 - kLumaBlocks, 0);
      const uint64_t window = peek(stream, starts[block]);
      Symbol symbol = tables[c]->dc_symbols[window];
      if (symbol.word == 0) [[unlikely]] {
        symbol = Symbol::find<Scan::kDcWindow>(tables[c]->dc_book, window);
      }
      dcs[block] = sums[c] = static_cast<int16_t>(sums[c] + symbol.value(window));
      starts[block] += symbol.bits();
    }
  }
}

}  // namespace

void Scan::index(const jpeg::Header& header, Rect mcus, Stopwatch& stopwatch) {
  const size_t row_mcus = header.mcus().width;
  const size_t first_mcu = mcus.top * row_mcus + mcus.left;
  const size_t end_mcu = (mcus.bottom() - 1) * row_mcus + mcus.right();
  bits_.unstuff(header);
  build_tables(header);
  stopwatch.lap(Stage::parse);
  // Indexing starts at the last restart marker before the first wanted MCU.
  first_block_ = (first_mcu - first_mcu % header.interval_mcus()) * header.mcu_blocks;
  const size_t end_block = end_mcu * header.mcu_blocks;
  walk(header, end_block);
  sum_dc(header, end_block - first_block_);
  stopwatch.lap(Stage::walk);
}

void Scan::build_tables(const jpeg::Header& header) {
  std::array<uint8_t, jpeg::kMaxMcuBlocks> block_slots{};
  uint8_t used = 0;
  for (int c = 0; c < header.component_count; ++c) {
    const jpeg::Component& component = header.components[c];
    const auto fits = [&](const Slot& slot) {
      return slot.built && slot.dc == component.dc && slot.ac == component.ac;
    };
    uint8_t number = 0;
    while (number < used && !fits(slots_[number])) ++number;
    if (number == used) ++used;
    if (Slot& slot = slots_[number]; !fits(slot)) {
      slot.built = false;
      slot.dc_book.build(component.dc, jpeg::Codebook::Kind::dc);
      slot.ac_book.build(component.ac, jpeg::Codebook::Kind::ac);
      slot.dc_symbols.build(slot.dc_book);
      skip_tables_.build(number, slot.dc_book, slot.ac_book);
      slot.dc = component.dc;
      slot.ac = component.ac;
      slot.built = true;
    }
    slot_of_[c] = number;
    std::fill_n(&block_slots[component.first_block], component.blocks.area(), number);
  }
  skip_tables_.arrange(std::span(block_slots).first(header.mcu_blocks));
}

void Scan::walk(const jpeg::Header& header, size_t end_block) {
  const size_t all_blocks = header.mcus().area() * header.mcu_blocks;
  const size_t interval_blocks = static_cast<size_t>(header.interval_mcus()) * header.mcu_blocks;
  uint32_t* starts = starts_.reserve(end_block - first_block_ + 1);
  std::array<Interval, Walkers::kCount> group;
  size_t grouped = 0;
  size_t number = first_block_ / interval_blocks;
  for (size_t block = first_block_; block < end_block; block += interval_blocks, ++number) {
    const size_t wanted = std::min(interval_blocks, end_block - block);
    group[grouped++] = {bits_.interval_start(number),
                        bits_.interval_end(number),
                        std::min(interval_blocks, all_blocks - block),
                        {starts + (block - first_block_), wanted + 1}};
    if (grouped == group.size() || block + wanted == end_block) {
      walkers_.walk(skip_tables_, stream(), std::span(group).first(grouped));
      grouped = 0;
    }
  }
}

void Scan::sum_dc(const jpeg::Header& header, size_t blocks) {
  const size_t interval_blocks = static_cast<size_t>(header.interval_mcus()) * header.mcu_blocks;
  const Tables tables = {&slot(0), &slot(1), &slot(2)};
  const auto sum = header.mcu_blocks == 1   ? sum_interval<1>
                   : header.mcu_blocks == 3 ? sum_interval<3>
                   : header.mcu_blocks == 4 ? sum_interval<4>
                                            : sum_interval<6>;
  int16_t* dcs = dcs_.reserve(blocks);
  for (size_t first = 0; first < blocks; first += interval_blocks) {
    sum(tables, stream(), starts_.data() + first, dcs + first,
        std::min(interval_blocks, blocks - first));
  }
}

}  // namespace headrace::HEADRACE_ISA
