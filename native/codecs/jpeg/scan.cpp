#include "codecs/jpeg/scan.h"

namespace headrace::HEADRACE_ISA {
namespace {

using Tables = std::array<const Scan::Slot*, jpeg::kMaxComponents>;

// Sums the DC differences into DC values, and moves each block's start past its DC symbol. The
// usual MCU has kMcuBlocks blocks, with one of each chroma component last. 0 stands for any other.
template <int kMcuBlocks>
void sum_interval(const jpeg::ScanHeader& scan, Tables tables, const uint8_t* stream,
                  uint32_t* starts, int16_t* dcs, size_t blocks) {
  constexpr int kLumaBlocks = std::max(kMcuBlocks - 2, 1);
  const int mcu_blocks = kMcuBlocks > 0 ? kMcuBlocks : scan.mcu_blocks;
  std::array<int16_t, jpeg::kMaxComponents> sums{};
  for (const uint32_t* end = starts + blocks; starts < end;
       starts += mcu_blocks, dcs += mcu_blocks) {
#pragma GCC unroll 6
    for (int block = 0; block < mcu_blocks; ++block) {
      const int c = kMcuBlocks > 0 ? std::max(block + 1 - kLumaBlocks, 0) : scan.member_of[block];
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

auto* sum_for(const jpeg::ScanHeader& scan) {
  if (scan.mcu_blocks == 1) return &sum_interval<1>;
  if (scan.member_count == 3 && scan.members[1].first_block == scan.mcu_blocks - 2) {
    if (scan.mcu_blocks == 3) return &sum_interval<3>;
    if (scan.mcu_blocks == 4) return &sum_interval<4>;
    if (scan.mcu_blocks == 6) return &sum_interval<6>;
  }
  return &sum_interval<0>;
}

}  // namespace

void Scan::index(const jpeg::ScanHeader& scan, Rect mcus, Stopwatch& stopwatch) {
  const size_t row_mcus = scan.mcus.width;
  const size_t first_block = (mcus.top * row_mcus + mcus.left) * scan.mcu_blocks;
  const size_t end_block = ((mcus.bottom() - 1) * row_mcus + mcus.right()) * scan.mcu_blocks;
  bits_.unstuff(scan);
  // A block takes at least two bits. Checking that keeps our tables in proportion to the file.
  if (bits_.bits() < 2 * scan.blocks()) decline_damage();
  build_tables(scan);
  stopwatch.lap(Stage::parse);
  // Indexing starts at the last restart marker before the first wanted MCU.
  first_block_ = first_block - first_block % scan.interval_blocks;
  walk(scan, end_block);
  sum_dc(scan, end_block - first_block_);
  stopwatch.lap(Stage::walk);
}

void Scan::build_tables(const jpeg::ScanHeader& scan) {
  std::array<uint8_t, jpeg::kMaxWalkedMcuBlocks> block_slots{};
  uint8_t used = 0;
  for (int n = 0; n < scan.member_count; ++n) {
    const jpeg::Member& member = scan.members[n];
    const auto fits = [&](const Slot& slot) {
      return slot.built && slot.dc == member.dc && slot.ac == member.ac;
    };
    uint8_t number = 0;
    while (number < used && !fits(slots_[number])) ++number;
    if (number == used) ++used;
    if (Slot& slot = slots_[number]; !fits(slot)) {
      slot.built = false;
      slot.dc_book.build(member.dc, jpeg::Codebook::Kind::dc);
      slot.ac_book.build(member.ac, jpeg::Codebook::Kind::ac);
      slot.dc_symbols.build(slot.dc_book);
      skip_tables_.build(number, slot.dc_book, slot.ac_book);
      slot.dc = member.dc;
      slot.ac = member.ac;
      slot.built = true;
    }
    slot_of_[n] = number;
    std::fill_n(&block_slots[member.first_block], member.blocks.area(), number);
  }
  skip_tables_.arrange(std::span(block_slots).first(scan.mcu_blocks));
}

void Scan::walk(const jpeg::ScanHeader& scan, size_t end_block) {
  const size_t all_blocks = scan.blocks();
  const size_t interval_blocks = scan.interval_blocks;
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

void Scan::sum_dc(const jpeg::ScanHeader& scan, size_t blocks) {
  const size_t interval_blocks = scan.interval_blocks;
  const Tables tables = {&slot(0), &slot(1), &slot(2)};
  const auto sum = sum_for(scan);
  int16_t* dcs = dcs_.reserve(blocks);
  for (size_t first = 0; first < blocks; first += interval_blocks) {
    sum(scan, tables, stream(), starts_.data() + first, dcs + first,
        std::min(interval_blocks, blocks - first));
  }
}

}  // namespace headrace::HEADRACE_ISA
