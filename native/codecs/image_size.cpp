#include "codecs/image_size.h"

#include <algorithm>
#include <string_view>
#include <vector>

#include "codecs/cursor.h"
#include "codecs/jpeg/markers.h"
#include "codecs/orientation.h"
#include "codecs/png/header.h"

namespace headrace {
namespace {

using namespace std::string_view_literals;

constexpr size_t kSignatureBytes = 30;  // as far as a WebP's size
constexpr size_t kTailBytes = size_t{16} << 10;
constexpr size_t kMostMetadata = size_t{1} << 20;
constexpr std::string_view kXmpKey = "XML:com.adobe.xmp";
constexpr std::string_view kExifKey = "Raw profile type exif";

// Copies, since the reader reuses its memory.
struct Metadata {
  std::vector<uint8_t> exif;
  std::vector<uint8_t> xmp;

  Origin origin(Size size) const {
    require(size.height > 0 && size.width > 0);
    return {{0, size, 0}, find_orientation(exif, xmp)};
  }
};

std::vector<uint8_t> rest_of(const Cursor& cursor) {
  return {cursor.rest().begin(), cursor.rest().end()};
}

Origin jpeg_size(const ReadPart& read) {
  constexpr uint8_t kReserved = 0xC8;
  constexpr uint8_t kArithmeticTables = 0xCC;
  Size size;
  Metadata metadata;
  for (uint64_t at = 2;;) {
    Cursor head(read(at, 4));
    require(head.byte() == 0xFF);
    const uint8_t marker = head.byte();
    if (marker == jpeg::kStartOfScan) return metadata.origin(size);
    const size_t length = head.word();
    require(marker >= jpeg::kBaseline && marker != 0xFF && length >= 2);
    require(marker < jpeg::kFirstRestart || marker > jpeg::kEndOfImage);
    if (marker == jpeg::kApp1) {
      Cursor segment(read(at + 4, length - 2));
      if (segment.skip("Exif\0\0"sv)) {
        if (metadata.exif.empty()) metadata.exif = rest_of(segment);
      } else if (segment.skip("http://ns.adobe.com/xap/1.0/\0"sv)) {
        metadata.xmp = rest_of(segment);
      }
    } else if (marker <= jpeg::kLastFrameKind && marker != jpeg::kHuffmanTables &&
               marker != kReserved && marker != kArithmeticTables) {
      require(size.area() == 0);
      Cursor frame(read(at + 5, 4));
      size = {frame.word(), frame.word()};
    }
    at += 2 + length;
  }
}

// A PNG's orientation may follow its pixels. Stepping over those takes a read for every few
// kilobytes, so it is done only if the file's end mentions an orientation's chunk.
bool may_end_in_metadata(const ReadPart& read, uint64_t file_bytes) {
  const std::string_view tail =
      as_text(read(file_bytes - std::min<uint64_t>(file_bytes, kTailBytes), kTailBytes));
  const auto has = [&](std::string_view word) { return tail.find(word) != std::string_view::npos; };
  return has("eXIf") || has(kXmpKey) || has(kExifKey);
}

void read_png_text(Cursor text, bool is_international, Metadata& metadata) {
  require(!text.skip(kExifKey) && !text.skip("exif\0"sv) && !text.skip("xmp\0"sv));
  if (!text.skip(kXmpKey)) return;
  // The zeros say that it is not compressed, and has neither a language nor a translated key.
  require(is_international && text.skip("\0\0\0\0\0"sv) && metadata.xmp.empty());
  metadata.xmp = rest_of(text);
}

Origin png_size(const ReadPart& read, uint64_t file_bytes) {
  Cursor layout(read(png::kSignature.size() + 4, 12));
  require(layout.skip("IHDR"));
  const uint32_t width = layout.double_word();
  const uint32_t height = layout.double_word();
  require(width <= INT32_MAX && height <= INT32_MAX);
  Metadata metadata;
  bool has_passed_pixels = false;
  for (uint64_t at = png::kSignature.size();;) {
    Cursor head(read(at, 8));
    const size_t length = head.double_word();
    if (head.skip("IEND")) break;
    if (head.skip("IDAT")) {
      if (!has_passed_pixels && !may_end_in_metadata(read, file_bytes)) break;
      has_passed_pixels = true;
    } else if (head.skip("eXIf")) {
      require(length <= kMostMetadata && metadata.exif.empty());
      Cursor exif(read(at + 8, length));
      exif.skip("Exif\0\0"sv);
      metadata.exif = rest_of(exif);
    } else if (const bool is_international = head.skip("iTXt");
               is_international || head.skip("tEXt") || head.skip("zTXt")) {
      read_png_text(Cursor(read(at + 8, std::min(length, kMostMetadata))), is_international,
                    metadata);
    }
    at += uint64_t{12} + length;
  }
  return metadata.origin({static_cast<int>(height), static_cast<int>(width)});
}

int little_endian(Bytes bytes) {
  int value = 0;
  for (size_t n = 0; n < bytes.size(); ++n) value |= bytes[n] << 8 * n;
  return value;
}

// `chunk` is the first, from its type on.
Origin webp_size(Cursor chunk) {
  constexpr int kSideBits = 0x3FFF;
  constexpr uint8_t kHasExifOrXmp = 0x0C;
  const std::string_view type = as_text(chunk.take(8)).substr(0, 4);
  Size size;
  if (type == "VP8 ") {
    require(as_text(chunk.take(6)).ends_with("\x9D\x01\x2A"));
    size.width = little_endian(chunk.take(2)) & kSideBits;
    size.height = little_endian(chunk.take(2)) & kSideBits;
  } else if (type == "VP8L") {
    require(chunk.byte() == 0x2F);
    const Bytes sides = chunk.take(4);
    size.width = 1 + (little_endian(sides.first(2)) & kSideBits);
    size.height = 1 + (little_endian(sides.last(3)) >> 6 & kSideBits);
  } else {
    require(type == "VP8X" && (chunk.take(4)[0] & kHasExifOrXmp) == 0);
    size.width = 1 + little_endian(chunk.take(3));
    size.height = 1 + little_endian(chunk.take(3));
  }
  return Metadata{}.origin(size);
}

}  // namespace

std::optional<Origin> read_image_size(const ReadPart& read, uint64_t file_bytes) try {
  const Bytes start = read(0, kSignatureBytes);
  if (jpeg::is_jpeg(start)) return jpeg_size(read);
  if (as_text(start).starts_with(png::kSignature)) return png_size(read, file_bytes);
  Cursor riff(start);
  if (!riff.skip("RIFF") || !as_text(riff.take(8)).ends_with("WEBP")) return std::nullopt;
  return webp_size(riff);
} catch (const Declined&) {
  return std::nullopt;
}

std::optional<Origin> read_image_size(Bytes file) {
  const auto read = [file](uint64_t offset, size_t count) {
    const Bytes rest = file.subspan(std::min<uint64_t>(offset, file.size()));
    return rest.first(std::min(count, rest.size()));
  };
  return read_image_size(read, file.size());
}

}  // namespace headrace
