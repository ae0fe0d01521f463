#include "codecs/jpeg/sequential.h"

namespace headrace::HEADRACE_ISA {

void SequentialBlocks::open(const jpeg::Header& header, const jpeg::Cover& cover,
                            Stopwatch& stopwatch) {
  header_ = &header;
  cover_ = &cover;
  for (size_t number = 0; number < header.scans.size(); ++number) {
    const jpeg::ScanHeader& scan = header.scans[number];
    if (!scans_[number]) scans_[number] = std::make_unique<IndexedScan>();
    auto& [index, ac_slots] = *scans_[number];
    index.index(scan, jpeg::mcus_of(scan, cover), stopwatch);
    for (int n = 0; n < scan.member_count; ++n) {
      const jpeg::Member& member = scan.members[n];
      Place& place = places_[member.component];
      place.scan = number;
      place.member = n;
      jpeg::find_columns(scan, member, cover[member.component].blocks, place.columns);
      place.first_column = place.columns.front();
      for (uint32_t& column : place.columns) column -= place.first_column;
      IndexedScan::AcSlot& slot = ac_slots[index.slot_number(n)];
      if (slot.built_from == member.ac) continue;
      slot.tables.build(index.slot(n).ac_book);
      slot.built_from = member.ac;
    }
  }
}

void SequentialBlocks::decode(int component, int top, int bottom, BlockSink& sink) {
  const Place& place = places_[component];
  const jpeg::ScanHeader& scan = header_->scans[place.scan];
  const Scan& index = scans_[place.scan]->index;
  const AcTables& tables = scans_[place.scan]->ac_slots[index.slot_number(place.member)].tables;
  const int wanted = (*cover_)[component].coefficients;
  const auto flush = [&] {
    queue_.decode(index.slot(place.member).ac_book, tables, index.stream());
    for (int n = 0; n * kShorts < queue_.size(); ++n) sink.put(queue_.group(n));
    queue_.clear(wanted);
  };
  queue_.clear(wanted);
  for (int row = top; row < bottom; ++row) {
    const size_t first = scan.row_offset(scan.members[place.member], row) + place.first_column;
    for (std::span columns(place.columns); !columns.empty();) {
      const size_t count = std::min<size_t>(columns.size(), BlockQueue::kCapacity - queue_.size());
      queue_.add(columns.first(count), index.ac_starts(first), index.dcs(first));
      columns = columns.subspan(count);
      if (queue_.size() == BlockQueue::kCapacity) flush();
    }
  }
  if (queue_.size() > 0) flush();
}

}  // namespace headrace::HEADRACE_ISA
