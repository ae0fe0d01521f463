// Finds a JPEG's markers without decoding what lies between them.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/image.h"

namespace headrace::jpeg {

enum Marker : uint8_t {
  kBaseline = 0xC0,
  kExtended = 0xC1,
  kProgressive = 0xC2,
  kHuffmanTables = 0xC4,
  kLastFrameKind = 0xCF,
  kFirstRestart = 0xD0,
  kStartOfImage = 0xD8,
  kEndOfImage = 0xD9,
  kStartOfScan = 0xDA,
  kQuantizers = 0xDB,
  kRestartInterval = 0xDD,
  kApp0 = 0xE0,
  kApp1 = 0xE1,
  kApp2 = 0xE2,
  kApp14 = 0xEE,
  kApp15 = 0xEF,
  kComment = 0xFE,
};

// A scan of a few bytes can make any decoder visit every block. Encoders write about ten.
constexpr size_t kMostScans = 500;

inline bool is_jpeg(Bytes file) {
  return file.size() >= 2 && file[0] == 0xFF && file[1] == kStartOfImage;
}

// The index of the next marker's code, or the size of `bytes`. Restart markers don't count.
size_t find_marker(Bytes bytes);

// Throws SampleFailure if this is a JPEG in which libjpeg could find more than kMostScans scans.
void check_scan_limit(Bytes file);

}  // namespace headrace::jpeg
