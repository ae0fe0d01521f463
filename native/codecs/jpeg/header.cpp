#include "codecs/jpeg/header.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <string_view>

#include "core/errors.h"

namespace headrace::jpeg {
namespace {

using namespace std::string_view_literals;

enum Marker : uint8_t {
  kBaseline = 0xC0,
  kExtended = 0xC1,
  kProgressive = 0xC2,
  kHuffmanTables = 0xC4,
  kLastFrameKind = 0xCF,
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

constexpr int kLongestSide = 65500;  // libjpeg's limit
constexpr int kTableSlots = 4;

void require(bool holds, const char* reason = "irregular JPEG header") {
  if (!holds) throw Declined(reason);
}

class Cursor {
 public:
  explicit Cursor(Bytes bytes) : rest_(bytes) {}

  Bytes take(size_t count) {
    require(count <= rest_.size());
    const Bytes taken = rest_.first(count);
    rest_ = rest_.subspan(count);
    return taken;
  }
  uint8_t byte() { return take(1)[0]; }
  uint16_t word() {
    const Bytes two = take(2);
    return two[0] << 8 | two[1];
  }
  // Moves past `prefix` if it comes next.
  bool skip(std::string_view prefix) {
    const std::string_view text(reinterpret_cast<const char*>(rest_.data()), rest_.size());
    if (!text.starts_with(prefix)) return false;
    take(prefix.size());
    return true;
  }
  Bytes rest() const { return rest_; }
  bool empty() const { return rest_.empty(); }

 private:
  Bytes rest_;
};

class Parser {
 public:
  Header parse(Bytes bytes) {
    Cursor file(bytes);
    require(file.skip("\xFF\xD8"), "not a JPEG");
    while (true) {
      require(file.byte() == 0xFF);
      uint8_t marker = file.byte();
      while (marker == 0xFF) marker = file.byte();
      const size_t length = file.word();
      require(length >= 2);
      const Cursor segment(file.take(length - 2));
      if (marker == kStartOfScan) {
        read_scan(segment);
        header_.scan = file.rest();
        return header_;
      }
      read_segment(marker, segment);
    }
  }

 private:
  template <class Table>
  using Slots = std::array<std::optional<Table>, kTableSlots>;

  template <class Table>
  static const Table& defined(const Slots<Table>& slots, int slot) {
    require(slot < kTableSlots);
    const std::optional<Table>& table = slots[slot];
    if (!table) throw Declined("JPEG without its tables");
    return *table;
  }

  void read_segment(uint8_t marker, Cursor segment) {
    if (marker == kBaseline || marker == kExtended) {
      read_frame(segment);
    } else if (marker == kHuffmanTables) {
      while (!segment.empty()) read_huffman_table(segment);
    } else if (marker == kQuantizers) {
      while (!segment.empty()) read_quantizers(segment);
    } else if (marker == kRestartInterval) {
      header_.restart_interval = segment.word();
      require(segment.empty());
    } else if (marker >= kApp0 && marker <= kApp15) {
      read_application_data(marker, segment);
    } else {
      require(marker != kProgressive, "progressive JPEG");
      require(marker < kBaseline || marker > kLastFrameKind, "arithmetic or lossless JPEG");
      require(marker == kComment);
    }
  }

  void read_application_data(uint8_t marker, Cursor segment) {
    if (marker == kApp0 && segment.skip("JFIF")) {
      require(segment.take(10)[0] == 0);
      jfif_ = true;
    } else if (marker == kApp1 && segment.skip("Exif\0\0"sv)) {
      if (header_.exif.empty()) header_.exif = segment.rest();
    } else if (marker == kApp1 && segment.skip("http://ns.adobe.com/xap/1.0/\0"sv)) {
      header_.xmp = segment.rest();
    } else if (marker == kApp2 && segment.skip("ICC_PROFILE\0"sv)) {
      segment.take(2);  // Pillow refuses a profile without its chunk numbers
    } else if (marker == kApp14 && segment.skip("Adobe")) {
      adobe_transform_ = segment.take(7)[6];
    }
  }

  void read_frame(Cursor segment) {
    require(header_.component_count == 0);
    require(segment.byte() == 8, "JPEG of more than 8 bits");
    header_.size.height = segment.word();
    header_.size.width = segment.word();
    require(header_.size.area() > 0 && header_.size.height <= kLongestSide &&
            header_.size.width <= kLongestSide);
    const int count = header_.component_count = segment.byte();
    require(count != 4, "CMYK JPEG");
    require(count == 1 || count == 3);
    for (int c = 0; c < count; ++c) {
      ids_[c] = segment.byte();
      const int sampling = segment.byte();
      quantizer_slots_[c] = segment.byte();
      const Size blocks{sampling & 15, sampling >> 4};
      require(blocks.area() > 0 && blocks.height <= 4 && blocks.width <= 4);
      Component& component = header_.components[c];
      // A lone component has one block in each MCU, whatever it declares.
      if (count > 1) {
        require(sampling == 0x11 || (c == 0 && (sampling == 0x21 || sampling == 0x22)),
                "JPEG with rare subsampling");
        component.blocks = blocks;
      }
      component.first_block = header_.mcu_blocks;
      header_.mcu_blocks += static_cast<int>(component.blocks.area());
    }
    require(segment.empty());
  }

  void read_huffman_table(Cursor& segment) {
    const int kind = segment.byte();
    require(kind >> 4 <= 1 && (kind & 15) < kTableSlots);
    HuffmanSpec& table = (kind >> 4 == 0 ? dc_ : ac_)[kind & 15].emplace();
    const Bytes counts = segment.take(table.counts.size());
    const size_t total = std::accumulate(counts.begin(), counts.end(), size_t{0});
    require(total <= table.symbols.size());
    const Bytes symbols = segment.take(total);
    std::ranges::copy(counts, table.counts.begin());
    std::ranges::copy(symbols, table.symbols.begin());
  }

  void read_quantizers(Cursor& segment) {
    const int kind = segment.byte();
    require(kind >> 4 <= 1 && (kind & 15) < kTableSlots);
    for (uint16_t& quantizer : quantizers_[kind & 15].emplace()) {
      quantizer = kind >> 4 == 0 ? segment.byte() : segment.word();
      require(quantizer <= INT16_MAX);
    }
  }

  void read_scan(Cursor segment) {
    const int count = header_.component_count;
    require(count > 0);
    require(segment.byte() == count, "JPEG in several scans");
    for (int c = 0; c < count; ++c) {
      require(segment.byte() == ids_[c] &&
              std::count(ids_.begin(), ids_.begin() + c, ids_[c]) == 0);
      const int slots = segment.byte();
      Component& component = header_.components[c];
      component.dc = defined(dc_, slots >> 4);
      component.ac = defined(ac_, slots & 15);
      component.quantizers = defined(quantizers_, quantizer_slots_[c]);
    }
    require(segment.skip("\0\x3F\0"sv) && segment.empty());  // all coefficients, all their bits
    require(count == 1 || is_ycbcr(), "RGB JPEG");
  }

  bool is_ycbcr() const {
    if (jfif_) return true;
    if (adobe_transform_) return *adobe_transform_ != 0;
    return ids_ != std::array<uint8_t, kMaxComponents>{'R', 'G', 'B'};
  }

  Header header_;
  std::array<uint8_t, kMaxComponents> ids_{};
  std::array<uint8_t, kMaxComponents> quantizer_slots_{};
  Slots<Quantizers> quantizers_;
  Slots<HuffmanSpec> dc_;
  Slots<HuffmanSpec> ac_;
  bool jfif_ = false;
  std::optional<uint8_t> adobe_transform_;
};

}  // namespace

Header read_header(Bytes file) { return Parser().parse(file); }

}  // namespace headrace::jpeg
