#include "containers/value_index.h"

#include <atomic>
#include <utility>

#include "containers/crc32c.h"
#include "core/errors.h"
#include "core/unaligned.h"
#include "io/file.h"

namespace headrace {
namespace {

constexpr size_t kChecksumBytes = 4;

Bytes without_checksum(Bytes bytes) {
  if (bytes.size() >= kChecksumBytes) {
    const Bytes content = bytes.first(bytes.size() - kChecksumBytes);
    if (masked_crc(content) == read_as<uint32_t>(bytes.last(kChecksumBytes).data())) return content;
  }
  throw SampleFailure("its unpacked copy in the cache is damaged");
}

}  // namespace

void ValueIndex::add(Container file, std::span<const Range> ranges,
                     std::shared_ptr<const FileIndex> named) {
  named_.push_back(std::move(named));
  known_.push_back(file.cached ? 0 : 1);
  files_.push_back(std::move(file));
  groups_.add(ranges.size());
  ranges_.insert(ranges_.end(), ranges.begin(), ranges.end());
}

void ValueIndex::prepare(size_t number, int descriptor) const {
  const auto [file, within] = groups_.find(number);
  if (std::atomic_ref(known_[file]) != 0) return;
  std::vector<uint8_t> table(groups_.count(file) * sizeof(Range) + kChecksumBytes);
  const uint64_t tail = table.size() + kTrailerBytes;
  read_at(descriptor, table, std::max(file_size(descriptor), tail) - tail);
  const Bytes rows = without_checksum(table);
  for (uint64_t n = 0; n < groups_.count(file); ++n) {
    const uint8_t* row = &rows[n * sizeof(Range)];
    Range& range = ranges_[number - within + n];
    std::atomic_ref(range.offset).store(read_as<uint64_t>(row));
    std::atomic_ref(range.size).store(read_as<uint64_t>(row + sizeof(uint64_t)));
  }
  std::atomic_ref(known_[file]).store(1);
}

bool ValueIndex::lies_elsewhere(size_t number, Groups::Member row) const {
  const auto& named = named_[row.group];
  if (!named || named->files().name(row.within).empty()) return false;
  return std::atomic_ref(ranges_[number].size) == (files_[row.group].cached ? kChecksumBytes : 0);
}

Extent ValueIndex::extent(size_t number) const {
  const auto [file, within] = groups_.find(number);
  // The copy's table is unread. An empty path fails to open, which sends the sample to Python.
  if (std::atomic_ref(known_[file]) == 0) return {"", Range{}, false, true};
  if (lies_elsewhere(number, {file, within})) return named_[file]->extent(within);
  Range& range = ranges_[number];
  return files_[file].extent({std::atomic_ref(range.offset), std::atomic_ref(range.size)});
}

Input ValueIndex::unpack(size_t number, Bytes bytes, Features& /*features*/) const {
  const Groups::Member row = groups_.find(number);
  if (lies_elsewhere(number, row)) return bytes;
  if (files_[row.group].cached) bytes = without_checksum(bytes);
  if (bytes.empty() && !may_be_empty_) throw SampleFailure("its image is null or empty");
  return bytes;
}

}  // namespace headrace
