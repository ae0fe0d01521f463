#include "codecs/png/header.h"

#include <algorithm>
#include <optional>
#include <string>

#include "codecs/cursor.h"
#include "codecs/orientation.h"
#include "codecs/png/crc32.h"

namespace headrace::png {
namespace {

using namespace std::string_view_literals;

constexpr uint32_t kLongestSide = 1'000'000;  // libpng's limit; memory follows the length of a row
constexpr size_t kMostEntries = 256;
constexpr size_t kMostExpansion = 1032;  // of deflate: 258 bytes from two bits

struct Chunk {
  std::string_view type;
  Bytes content;
  uint32_t crc;

  explicit Chunk(Cursor& file) {
    const size_t length = file.double_word();
    require(length + 8 <= file.rest().size(), "cut-off PNG");
    type = as_text(file.take(4));
    content = file.take(length);
    crc = file.double_word();
  }
  bool is_intact() const { return crc32({content.data() - 4, content.size() + 4}) == crc; }
};

bool is_one_of(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

class Parser {
 public:
  explicit Parser(const DecodeOptions& options) : options_(options) {}

  Header parse(Bytes bytes) && {
    Cursor file(bytes.subspan(kSignature.size()));
    for (bool first = true;; first = false) {
      const uint8_t* start = file.rest().data();
      const Chunk chunk(file);
      require(chunk.is_intact(), "PNG with a wrong CRC");
      require(first == (chunk.type == "IHDR"));
      if (chunk.type == "IEND") break;
      if (chunk.type != "IDAT") {
        read_chunk(chunk);
        continue;
      }
      Bytes& so_far = header_.data_chunks;
      require(so_far.empty() || so_far.data() + so_far.size() == start);
      so_far = {so_far.empty() ? start : so_far.data(), file.rest().data()};
      header_.data_size += chunk.content.size();
    }
    // This keeps our memory in proportion to the file.
    require(header_.row_bytes(header_.size.width) <=
                kMostExpansion * header_.data_size / header_.size.height,
            "damaged PNG data");
    header_.options = &options_;
    describe_samples();
    if (options_.as_floats) check_floats();
    header_.origin = {{0, header_.size, channels()}, options_.exif ? orientation() : 1};
    return std::move(header_);
  }

 private:
  void read_chunk(const Chunk& chunk) {
    require(!is_one_of(chunk.type, {"acTL", "fcTL", "fdAT"}), "animated PNG");
    require(
        std::ranges::all_of(chunk.type, [](char c) { return (c | 32) >= 'a' && (c | 32) <= 'z'; }));
    if (chunk.type == "IHDR") {
      read_layout(Cursor(chunk.content));
    } else if (chunk.type == "PLTE") {
      require(header_.palette.empty() && header_.data_chunks.empty());
      header_.palette = chunk.content;
    } else if (chunk.type == "tRNS") {
      require(!transparency_);
      // Pillow's releases differ on a palette's alphas that are out of place, or too many.
      const bool is_in_place = !header_.palette.empty() && header_.data_chunks.empty();
      const bool fits_palette = 3 * chunk.content.size() <= header_.palette.size();
      require(!header_.is_indexed || (is_in_place && fits_palette));
      transparency_ = chunk.content;
    } else if (chunk.type == "eXIf") {
      require(!exif_);
      exif_ = chunk.content;
    } else if (is_one_of(chunk.type, {"tEXt", "zTXt", "iTXt"})) {
      read_text(chunk);
    } else {
      require(chunk.type[0] >= 'a');  // a capital means that the pixels depend on it
    }
  }

  void read_layout(Cursor fields) {
    const uint32_t width = fields.double_word();
    const uint32_t height = fields.double_word();
    require(width > 0 && height > 0 && width <= INT32_MAX && height <= INT32_MAX);
    header_.size = {static_cast<int>(height), static_cast<int>(width)};
    // A mask has its image's size, which is checked later.
    if (!options_.is_mask && std::max(width, height) > kLongestSide) {
      throw SampleFailure("the PNG is " + header_.size.text() + ", over the limit of " +
                          std::to_string(kLongestSide) + " pixels a side");
    }
    const int depth = header_.depth = fields.byte();
    const size_t colour_type = fields.byte();
    constexpr std::array kSamples = {1, 0, 3, 1, 2, 0, 4};
    require(colour_type < kSamples.size() && kSamples[colour_type] > 0);
    header_.samples = kSamples[colour_type];
    header_.is_indexed = colour_type == 3;
    require(depth == 8 || (depth == 16 && !header_.is_indexed) ||
            (header_.samples == 1 && (depth == 1 || depth == 2 || depth == 4)));
    require(fields.word() == 0);  // the only methods of compressing and of filtering
    header_.is_interlaced = fields.skip("\1");
    require((header_.is_interlaced || fields.skip("\0"sv)) && fields.empty());
  }

  void read_text(const Chunk& chunk) {
    Cursor text(chunk.content);
    const std::string_view key =
        as_text(chunk.content).substr(0, as_text(chunk.content).find('\0'));
    text.take(key.size());
    // Pillow takes a text under one of these keys for its own notes.
    require(!is_one_of(key, {"transparency", "interlace", "bbox", "exif", "xmp"}));
    has_exif_text_ |= key == "Raw profile type exif";
    if (key != "XML:com.adobe.xmp" || !options_.exif) return;
    // The zeros say that it is not compressed, and has neither a language nor a translated key.
    require(chunk.type == "iTXt" && text.skip("\0\0\0\0\0"sv) && xmp_.empty(),
            "PNG with irregular XMP data");
    xmp_ = text.rest();
  }

  void describe_samples() {
    header_.colours = header_.samples >= 3 ? 3 : 1;
    header_.has_alpha = header_.samples % 2 == 0;
    const size_t palette_size = header_.palette.size();
    require(!header_.is_indexed ||
            (palette_size > 0 && palette_size % 3 == 0 && palette_size <= 3 * kMostEntries));
    if (options_.is_mask) return;
    const bool is_deep_grey = header_.depth == 16 && header_.samples == 1;
    require(!(options_.clips_deep_grey && is_deep_grey), "16-bit grey PNG");
    const bool is_plain = header_.depth == 8 && !header_.is_indexed && !header_.has_alpha;
    require(is_plain || !options_.only_grey_or_rgb, "PNG that is not 8-bit grey or RGB");
    if (!header_.is_indexed) {
      const bool uses_alpha = options_.alpha != Alpha::drop || !options_.background.empty();
      require(!transparency_ || !uses_alpha, "PNG with a transparent colour");
      return;
    }
    header_.colours = 3;
    header_.has_alpha = transparency_.has_value();
    const Bytes alphas = header_.palette_alphas = transparency_.value_or(Bytes{});
    // Pillow takes a last alpha of 10 for the end of a line, if just one other entry is
    // transparent.
    const bool is_misread = as_text(alphas).ends_with('\n') &&
                            std::ranges::count(alphas, 255) + 2 == std::ssize(alphas);
    require(!is_misread);
  }

  // Python looks at an alpha channel that may be data, and makes up one that is missing.
  void check_floats() const {
    require(!header_.has_alpha || !options_.declines_alpha, "alpha");
    require(options_.alpha != Alpha::add || header_.samples == 4, "mode=\"RGBA\"");
  }

  // As many as Pillow's route gives, where 16-bit grey with alpha is RGBA unless it becomes floats.
  int channels() const {
    if (options_.is_mask) return divide_up(header_.depth, 8);
    if (options_.alpha == Alpha::add) return 4;
    if (!header_.has_alpha) return header_.colours;
    const bool triples = header_.depth == 16 && !options_.as_floats;
    const int colours = triples || options_.background.size() == 3 ? 3 : header_.colours;
    return colours + (options_.alpha == Alpha::keep ? 1 : 0);
  }

  int orientation() const {
    require(exif_ || !has_exif_text_, "PNG with EXIF data as text");
    Cursor exif(exif_.value_or(Bytes{}));
    exif.skip("Exif\0\0"sv);
    return find_orientation(exif.rest(), xmp_);
  }

  const DecodeOptions& options_;
  Header header_;
  std::optional<Bytes> transparency_;
  std::optional<Bytes> exif_;
  Bytes xmp_;
  bool has_exif_text_ = false;
};

}  // namespace

Header read_header(Bytes file, const DecodeOptions& options) { return Parser(options).parse(file); }

void copy_data(const Header& header, uint8_t* to) {
  for (Cursor chunks(header.data_chunks); !chunks.empty();)
    to = std::ranges::copy(Chunk(chunks).content, to).out;
}

}  // namespace headrace::png
