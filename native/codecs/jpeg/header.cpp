#include "codecs/jpeg/header.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <string_view>

#include "codecs/cursor.h"

namespace headrace::jpeg {
namespace {

using namespace std::string_view_literals;

constexpr int kLongestSide = 65500;  // libjpeg's limit
constexpr int kTableSlots = 4;
constexpr int kLargestShift = 13;
constexpr int8_t kUnseen = -1;

class Parser {
 public:
  Parser() {
    for (auto& shifts : shifts_) shifts.fill(kUnseen);
  }

  Header parse(Bytes bytes) && {
    Cursor file(bytes);
    require(file.skip("\xFF\xD8"), "not a JPEG");
    while (true) {
      require(file.byte() == 0xFF);
      uint8_t marker = file.byte();
      while (marker == 0xFF) marker = file.byte();
      if (marker == kEndOfImage) break;
      const size_t length = file.word();
      require(length >= 2);
      const Cursor segment(file.take(length - 2));
      if (marker != kStartOfScan) {
        read_segment(marker, segment);
        continue;
      }
      ScanHeader& scan = read_scan(segment);
      scan.data = file.rest();
      // The end of a file's only scan is found later, while it is unstuffed.
      if (!header_.is_progressive && scan.member_count == header_.component_count) break;
      const size_t end = find_marker(scan.data);
      require(end < scan.data.size(), "cut-off JPEG");
      scan.end_marker = scan.data[end];
      scan.data = scan.data.first(end + 1);
      file.take(end - 1);
    }
    // Where bits are missing, libjpeg guesses them from the neighbouring blocks.
    require(!header_.scans.empty());
    for (const auto& shifts : std::span(shifts_).first(header_.component_count)) {
      require(shifts == Shifts{}, "JPEG with scans missing");
    }
    return std::move(header_);
  }

 private:
  using Shifts = std::array<int8_t, kBlockValues>;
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
    if (marker == kBaseline || marker == kExtended || marker == kProgressive) {
      header_.is_progressive = marker == kProgressive;
      read_frame(segment);
    } else if (marker == kHuffmanTables) {
      while (!segment.empty()) read_huffman_table(segment);
    } else if (marker == kQuantizers) {
      while (!segment.empty()) read_quantizers(segment);
    } else if (marker == kRestartInterval) {
      restart_interval_ = segment.word();
      require(segment.empty());
    } else if (marker >= kApp0 && marker <= kApp15) {
      if (header_.scans.empty()) read_application_data(marker, segment);
    } else {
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
    Size most;
    for (int c = 0; c < count; ++c) {
      ids_[c] = segment.byte();
      require(std::count(ids_.begin(), ids_.begin() + c, ids_[c]) == 0);
      const int sampling = segment.byte();
      quantizer_slots_[c] = segment.byte();
      const Size own = samplings_[c] = {sampling & 15, sampling >> 4};
      require(own.area() > 0 && own.height <= 4 && own.width <= 4);
      most = {std::max(most.height, own.height), std::max(most.width, own.width)};
    }
    require(segment.empty());
    mcu_size_ = most * Size{kBlockSide, kBlockSide};
    for (int c = 0; c < count; ++c) {
      Component& component = header_.components[c];
      component.subsampling = divide_up(most, samplings_[c]);
      require(component.subsampling * samplings_[c] == most, "JPEG with rare subsampling");
      component.blocks =
          divide_up(header_.size, component.subsampling * Size{kBlockSide, kBlockSide});
    }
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

  ScanHeader& read_scan(Cursor segment) {
    require(header_.scans.size() < kMostScans, "JPEG with too many scans");
    header_.is_rgb = header_.component_count > 1 && !is_ycbcr();
    ScanHeader& scan = header_.scans.emplace_back();
    scan.member_count = segment.byte();
    require(scan.member_count > 0 && scan.member_count <= header_.component_count);
    Cursor members(segment.take(size_t{2} * scan.member_count));
    read_band(segment, scan);
    for (int n = 0, c = 0; n < scan.member_count; ++n, ++c) {
      const uint8_t id = members.byte();
      while (c < header_.component_count && ids_[c] != id) ++c;
      require(c < header_.component_count);
      const int slots = members.byte();
      Member& member = scan.members[n];
      member.component = c;
      if (scan.first == 0 && !scan.refines) member.dc = defined(dc_, slots >> 4);
      if (scan.last > 0) member.ac = defined(ac_, slots & 15);
      // A lone component has one block in each MCU, whatever it declares.
      if (scan.member_count > 1) member.blocks = samplings_[c];
      member.first_block = scan.mcu_blocks;
      scan.mcu_blocks += static_cast<int>(member.blocks.area());
      require(scan.mcu_blocks <= (header_.is_progressive ? kMaxMcuBlocks : kMaxWalkedMcuBlocks),
              "JPEG with rare subsampling");
      std::fill_n(&scan.member_of[member.first_block], member.blocks.area(), n);
      note_progress(scan, c);
    }
    scan.mcus = scan.member_count > 1 ? divide_up(header_.size, mcu_size_)
                                      : header_.components[scan.members[0].component].blocks;
    scan.interval_blocks =
        restart_interval_ > 0 ? restart_interval_ * scan.mcu_blocks : scan.blocks();
    return scan;
  }

  // Reads which bits of which coefficients the scan has.
  void read_band(Cursor segment, ScanHeader& scan) const {
    scan.first = segment.byte();
    scan.last = segment.byte();
    const int shifts = segment.byte();
    scan.refines = shifts >> 4 != 0;
    scan.shift = shifts & 15;
    require(segment.empty());
    if (!header_.is_progressive) {
      require(scan.first == 0 && scan.last == kBlockValues - 1 && shifts == 0);
      return;
    }
    require(scan.first <= scan.last && scan.last < kBlockValues && scan.shift <= kLargestShift);
    require(scan.first == 0 ? scan.last == 0 : scan.member_count == 1);
    require(!scan.refines || shifts >> 4 == scan.shift + 1);
  }

  // Checks that the scan goes on where the component's earlier ones stopped.
  void note_progress(const ScanHeader& scan, int component) {
    Shifts& shifts = shifts_[component];
    // A component keeps the table that its first scan finds.
    if (shifts[0] == kUnseen) {
      require(scan.first == 0, "JPEG with scans out of order");
      header_.components[component].quantizers = defined(quantizers_, quantizer_slots_[component]);
    }
    const auto band = std::span(shifts).subspan(scan.first, scan.last + 1 - scan.first);
    const auto expected = static_cast<int8_t>(scan.refines ? scan.shift + 1 : kUnseen);
    require(std::ranges::count(band, expected) == std::ssize(band), "JPEG with scans out of order");
    std::ranges::fill(band, static_cast<int8_t>(scan.shift));
  }

  bool is_ycbcr() const {
    if (jfif_) return true;
    if (adobe_transform_) return *adobe_transform_ != 0;
    return ids_ != std::array<uint8_t, kMaxComponents>{'R', 'G', 'B'};
  }

  Header header_;
  std::array<uint8_t, kMaxComponents> ids_{};
  std::array<Size, kMaxComponents> samplings_;
  Size mcu_size_;  // in pixels
  std::array<uint8_t, kMaxComponents> quantizer_slots_{};
  std::array<Shifts, kMaxComponents> shifts_;  // the low bits that each coefficient still lacks
  size_t restart_interval_ = 0;                // in MCUs; 0 for none
  Slots<Quantizers> quantizers_;
  Slots<HuffmanSpec> dc_;
  Slots<HuffmanSpec> ac_;
  bool jfif_ = false;
  std::optional<uint8_t> adobe_transform_;
};

}  // namespace

Header read_header(Bytes file) { return Parser().parse(file); }

}  // namespace headrace::jpeg
