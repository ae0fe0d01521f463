#include "containers/paged_record.h"

#include <algorithm>

#include "containers/records.h"
#include "core/errors.h"
#include "io/file.h"

namespace headrace {
namespace {

constexpr size_t kPage = 4096;

}  // namespace

void PagedRecord::move_to(Range range) {
  range_ = range;
  memory_.reserve(range.size);
  present_.assign(divide_up(range.offset % kPage + range.size, kPage), false);
}

Example PagedRecord::example() {
  page_in(record().first(std::min(kRecordHeader, record().size())));
  return Example(record_payload(record()), &pager_);
}

void PagedRecord::check_crc() {
  page_in(record());
  check_payload_crc(record());
}

void PagedRecord::page_in(Bytes bytes) {
  if (bytes.empty()) return;
  // Offsets here count from the start of the record's first page.
  const size_t skew = range_.offset % kPage;
  const size_t start = skew + (bytes.data() - memory_.data());
  size_t first = start / kPage;
  const size_t end = divide_up(start + bytes.size(), kPage);
  while (first < end && present_[first]) ++first;
  if (first == end) return;
  const size_t from = std::max(first * kPage, skew) - skew;
  const size_t to = std::min<size_t>(end * kPage - skew, range_.size);
  if (read_at(descriptor_, {memory_.data() + from, to - from}, range_.offset + from) < to - from) {
    throw SampleFailure("the file has shrunk");
  }
  for (size_t page = first; page < end; ++page) present_[page] = true;
}

}  // namespace headrace
