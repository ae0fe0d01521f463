#include "containers/records.h"

#include <algorithm>
#include <string>

#include "containers/crc32c.h"
#include "core/errors.h"
#include "core/unaligned.h"
#include "io/file.h"

namespace headrace {
namespace {

constexpr uint64_t kLargestPayload = INT32_MAX;  // protobuf's own limit
constexpr size_t kSmallRecord = 4096;  // every page holds a header, so all are read anyway
constexpr size_t kWindow = size_t{64} << 10;

[[noreturn]] void fail_at(uint64_t offset, const std::string& cause) {
  throw SampleFailure("at offset " + std::to_string(offset) + ": " + cause);
}

}  // namespace

bool starts_record(Bytes bytes) {
  return bytes.size() >= kRecordHeader &&
         masked_crc(bytes.first(8)) == read_as<uint32_t>(&bytes[8]);
}

uint64_t record_size(Bytes header, uint64_t offset, uint64_t bytes_left) {
  if (!starts_record(header)) {
    if (offset == 0) fail_at(0, "no record starts here: it is not a TFRecord file, or is damaged");
    fail_at(offset, header.size() < kRecordHeader ? "the file is cut off within a record's header"
                                                  : "the CRC of a record's length is wrong");
  }
  const auto length = read_as<uint64_t>(header.data());
  const auto claim = [&] { return "a record of " + std::to_string(length) + " bytes"; };
  if (length > kLargestPayload) fail_at(offset, claim() + " is over the limit of 2 GiB");
  if (length + kRecordFraming > bytes_left)
    fail_at(offset, "the file is cut off within " + claim());
  return length + kRecordFraming;
}

std::vector<int64_t> scan_records(int descriptor, uint64_t size) {
  std::vector<int64_t> ends;
  std::vector<uint8_t> window(kWindow);
  Bytes ahead;  // what the window has from `offset` on
  for (uint64_t offset = 0, last = kSmallRecord; offset < size; offset += last) {
    ahead = last < ahead.size() ? ahead.subspan(last) : Bytes();
    if (ahead.size() < kRecordHeader) {
      const uint64_t wanted = last < kSmallRecord ? kWindow : kRecordHeader;
      const std::span room(window.data(), std::min(wanted, size - offset));
      ahead = room.first(read_at(descriptor, room, offset));
    }
    last = record_size(ahead, offset, size - offset);
    ends.push_back(static_cast<int64_t>(offset + last));
  }
  return ends;
}

Bytes record_payload(Bytes record) {
  if (record.size() < kRecordFraming || !starts_record(record) ||
      read_as<uint64_t>(record.data()) != record.size() - kRecordFraming) {
    throw SampleFailure(
        "the record's length is not the expected one: the file is damaged, has changed, or has an "
        "index file that does not match it");
  }
  return record.subspan(kRecordHeader, record.size() - kRecordFraming);
}

void check_payload_crc(Bytes record) {
  const uint32_t crc = masked_crc(record_payload(record));
  if (crc != read_as<uint32_t>(record.last(4).data())) {
    throw SampleFailure("the record is damaged: its CRC is wrong");
  }
}

}  // namespace headrace
