#include "codecs/jpeg/progressive/dc_scans.h"

namespace headrace::HEADRACE_ISA {

void DcScans::decode(const jpeg::Header& header, const jpeg::Cover& cover) {
  for (const jpeg::ScanHeader& scan : header.scans) {
    if (scan.first > 0) continue;
    bits_.unstuff(scan);
    // A block takes at least one bit. Checking that keeps our memory in proportion to the file.
    if (bits_.bits() < scan.blocks()) decline_damage();
    const size_t blocks =
        size_t{1} * jpeg::mcus_of(scan, cover).bottom() * scan.mcus.width * scan.mcu_blocks;
    in_scan_order_.reserve(blocks + 8);
    scan.refines ? read_bits(scan, blocks) : read_differences(scan, blocks);
    for (const jpeg::Member& member : scan.own_members()) {
      add_to_values(scan, member, cover[member.component].blocks);
    }
  }
}

void DcScans::read_differences(const jpeg::ScanHeader& scan, size_t blocks) {
  for (int n = 0; n < scan.member_count; ++n) {
    symbols_[n].build(scan.members[n].dc, jpeg::Codebook::Kind::dc);
  }
  const uint8_t* stream = bits_.data();
  uint16_t* values = in_scan_order_.data();
  for (size_t interval = 0, done = 0; done < blocks; ++interval) {
    uint64_t position = bits_.interval_start(interval);
    uint64_t quick = peek(stream, position);
    std::array<uint16_t, jpeg::kMaxComponents> sums{};
    for (const size_t end = std::min(done + scan.interval_blocks, blocks); done < end;) {
      for (const uint8_t member : std::span(scan.member_of).first(scan.mcu_blocks)) {
        const uint64_t window = peek(stream, position);
        const Symbol symbol = symbols_[member].find(quick, window);
        values[done++] = sums[member] += symbol.value(window);
        quick = window << symbol.bits();
        position += symbol.bits();
      }
      if (position > bits_.interval_end(interval)) decline_damage();
    }
  }
}

void DcScans::read_bits(const jpeg::ScanHeader& scan, size_t blocks) {
  for (size_t interval = 0, done = 0; done < blocks; ++interval, done += scan.interval_blocks) {
    const size_t count = std::min(scan.interval_blocks, blocks - done);
    if (bits_.interval_start(interval) + count > bits_.interval_end(interval)) decline_damage();
    const uint8_t* bytes = bits_.data() + bits_.interval_start(interval) / 8;
    for (size_t n = 0; n < count; n += 8) {
      const Lane bits = (Lane{} + bytes[n / 8]) & Lane{128, 64, 32, 16, 8, 4, 2, 1};
      store(in_scan_order_.data() + done + n, -(bits != 0));
    }
  }
}

void DcScans::add_to_values(const jpeg::ScanHeader& scan, const jpeg::Member& member, Rect blocks) {
  int16_t* to = values_[member.component].reserve(blocks.size().area());
  if (!scan.refines) std::fill_n(to, blocks.size().area(), 0);
  jpeg::find_columns(scan, member, blocks, columns_);
  const int shift = scan.shift;
  for (int y = blocks.top; y < blocks.bottom(); ++y) {
    const uint16_t* row = in_scan_order_.data() + scan.row_offset(member, y);
    for (const uint32_t column : columns_) {
      *to = static_cast<int16_t>(*to | row[column] << shift);
      ++to;
    }
  }
}

}  // namespace headrace::HEADRACE_ISA
