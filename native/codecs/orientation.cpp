#include "codecs/orientation.h"

#include <array>
#include <optional>
#include <string_view>

#include "codecs/cursor.h"
#include "core/errors.h"

namespace headrace {
namespace {

[[noreturn]] void decline() { throw Declined("irregular EXIF data"); }

class Tiff {
 public:
  explicit Tiff(Bytes data) : data_(data), big_endian_(data[0] == 'M') {
    if ((read(0, 2) != 0x4949 && read(0, 2) != 0x4D4D) || read(2, 2) != 42) decline();
  }

  uint64_t read(uint64_t at, int bytes) const {
    if (at + bytes > data_.size()) decline();
    uint64_t value = 0;
    for (int n = 0; n < bytes; ++n)
      value = value << 8 | data_[at + (big_endian_ ? n : bytes - 1 - n)];
    return value;
  }

 private:
  Bytes data_;
  bool big_endian_;
};

std::optional<uint64_t> exif_orientation(Bytes exif) {
  constexpr uint64_t kOrientationTag = 0x112;
  constexpr uint64_t kShort = 3;
  constexpr uint64_t kLong = 4;
  constexpr std::array kTypeBytes = {0, 1, 1, 2, 4, 8, 1, 1, 2, 4, 8, 4, 8, 4, 0, 0, 8};
  if (exif.empty()) return std::nullopt;
  const Tiff tiff(exif);
  const uint64_t directory = tiff.read(4, 4);
  const uint64_t entries = tiff.read(directory, 2);
  std::optional<uint64_t> orientation;
  bool broken = false;  // Pillow gives up at an entry whose data is missing
  for (uint64_t n = 0; n < entries; ++n) {
    const uint64_t entry = directory + 2 + 12 * n;
    const uint64_t type = tiff.read(entry + 2, 2);
    const uint64_t count = tiff.read(entry + 4, 4);
    const uint64_t value = tiff.read(entry + 8, 4);
    if (tiff.read(entry, 2) == kOrientationTag) {
      if (broken || count != 1 || (type != kShort && type != kLong)) decline();
      const uint64_t found = tiff.read(entry + 8, kTypeBytes[type]);
      if (orientation.value_or(found) != found)
        decline();  // Pillow's versions differ on which wins
      orientation = found;
    } else if (type < kTypeBytes.size()) {
      const uint64_t bytes = count * kTypeBytes[type];
      broken |= bytes > 4 && value + bytes > exif.size();
    }
  }
  return orientation;
}

uint64_t xmp_orientation(Bytes xmp) {
  constexpr std::string_view kName = "tiff:Orientation";
  std::string_view text = as_text(xmp);
  for (size_t at = text.find(kName); at != std::string_view::npos; at = text.find(kName)) {
    text.remove_prefix(at + kName.size());
    for (const std::string_view opening : {"=\"", ">"}) {
      if (!text.starts_with(opening) || text.size() == opening.size()) continue;
      const char digit = text[opening.size()];
      if (digit >= '0' && digit <= '9') return digit - '0';
    }
  }
  return 1;
}

}  // namespace

int find_orientation(Bytes exif, Bytes xmp) {
  const std::optional<uint64_t> tagged = exif_orientation(exif);
  const uint64_t orientation = tagged ? *tagged : xmp_orientation(xmp);
  return orientation >= 1 && orientation <= 8 ? static_cast<int>(orientation) : 1;
}

}  // namespace headrace
