#include "codecs/jpeg/markers.h"

#include <algorithm>
#include <string>

#include "codecs/cursor.h"
#include "core/errors.h"

namespace headrace::jpeg {

size_t find_marker(Bytes bytes) {
  const std::string_view text = as_text(bytes);
  for (size_t at = text.find('\xFF'); at < text.size() - 1; at = text.find('\xFF', at + 1)) {
    const uint8_t code = bytes[at + 1];
    if (code != 0 && code != 0xFF && (code & ~7) != kFirstRestart) return at + 1;
  }
  return bytes.size();
}

void check_scan_limit(Bytes file) {
  if (!is_jpeg(file)) return;
  size_t scans = 0;
  while (true) {
    file = file.subspan(find_marker(file));
    if (file.size() < 3 || file[0] == kEndOfImage) return;
    if (file[0] == kStartOfScan && ++scans > kMostScans) {
      throw SampleFailure("the JPEG is over the limit of " + std::to_string(kMostScans) +
                          " scans: jpegtran rewrites it with fewer, without loss");
    }
    const bool has_length = file[0] >= kBaseline && file[0] != kStartOfImage;
    file =
        file.subspan(std::min<size_t>(has_length ? 1 + (file[1] << 8 | file[2]) : 1, file.size()));
  }
}

}  // namespace headrace::jpeg
