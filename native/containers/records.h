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

// Where each record in a file's first `size` bytes ends. Of large records it reads only the
// headers.
std::vector<int64_t> scan_records(int descriptor, uint64_t size);
// The payload of a whole record, once its header is found to agree.
Bytes record_payload(Bytes record);
void check_payload_crc(Bytes record);

}  // namespace headrace
