// TFRecord's framing: a length of 8 bytes, its CRC, the payload, and the payload's CRC.
#pragma once

#include <cstdint>
#include <vector>

#include "core/image.h"

namespace headrace {

constexpr size_t kRecordHeader = 12;
constexpr size_t kRecordFraming = kRecordHeader + 4;

// Whether the bytes begin with a length and its CRC.
bool starts_record(Bytes bytes);

// These throw SampleFailure.

// The size, with its framing, of the record that has this header. `offset` is for messages.
uint64_t record_size(Bytes header, uint64_t offset, uint64_t bytes_left);
// The end offset of each record in the first `size` bytes. Large records' payloads are not read.
std::vector<int64_t> scan_records(int descriptor, uint64_t size);
// The payload of a whole record, after checking that its header agrees with its size.
Bytes record_payload(Bytes record);
void check_payload_crc(Bytes record);

}  // namespace headrace
