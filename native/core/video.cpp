#include "core/video.h"

#include <algorithm>

namespace headrace {

std::string_view video_container(Bytes head) {
  using namespace std::string_view_literals;
  if (head.size() < kVideoSignatureBytes) return {};
  const auto has = [&](size_t at, std::initializer_list<std::string_view> words) {
    const std::string_view word(reinterpret_cast<const char*>(head.data()) + at, 4);
    return std::ranges::find(words, word) != words.end();
  };
  if (has(0, {"\x1A\x45\xDF\xA3"sv})) return "matroska";
  if (has(0, {"RIFF"}) && has(8, {"AVI "})) return "avi";
  // AVIF, HEIF and Canon's raw photos are built of the same boxes as MP4.
  const bool is_photo = has(8, {"avif", "avis", "heic", "heix", "heim", "heis", "hevc", "hevx",
                                "hevm", "hevs", "mif1", "msf1", "crx "});
  if (has(4, {"ftyp"})) return is_photo ? "" : "mov";
  // An old QuickTime file starts with any of its boxes. Only the media's can be large, which tells
  // the others from text, such as a comment in a PPM image.
  const bool is_small = head[0] < ' ';
  return has(4, {"mdat"}) || (is_small && has(4, {"moov", "wide", "free", "skip"})) ? "mov" : "";
}

}  // namespace headrace
