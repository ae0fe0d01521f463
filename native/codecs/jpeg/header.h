// Reads all of a JPEG but its coded data.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "codecs/codec.h"
#include "codecs/jpeg/markers.h"
#include "core/image.h"

namespace headrace::jpeg {

constexpr int kBlockSide = 8;
constexpr int kBlockValues = 64;
constexpr int kMaxComponents = 3;
constexpr int kMaxMcuBlocks = 10;
constexpr int kMaxWalkedMcuBlocks = 8;  // in a sequential scan: a walker counts them in three bits

using Quantizers = std::array<uint16_t, kBlockValues>;  // in zigzag order

struct HuffmanSpec {
  std::array<uint8_t, 16> counts{};  // of codes with 1 to 16 bits
  std::array<uint8_t, 256> symbols{};

  bool operator==(const HuffmanSpec&) const = default;
};

struct Component {
  Size subsampling{1, 1};  // the pixels that one sample stands for
  Size blocks;             // without those that only fill up an MCU
  Quantizers quantizers{};
};

// One of the components of a scan.
struct Member {
  int component = 0;
  Size blocks{1, 1};    // in one MCU
  int first_block = 0;  // its place in the MCU
  HuffmanSpec dc;       // these two are empty if the scan doesn't use them
  HuffmanSpec ac;
};

struct ScanHeader {
  int member_count = 0;
  std::array<Member, kMaxComponents> members;
  Size mcus;
  int mcu_blocks = 0;
  std::array<uint8_t, kMaxMcuBlocks> member_of{};  // each block of an MCU
  size_t interval_blocks = 0;                      // from one restart marker to the next, or all

  // A progressive scan has some coefficients, less their `shift` lowest bits. One that refines
  // has just the next bit of what earlier scans began.
  int first = 0;
  int last = kBlockValues - 1;
  int shift = 0;
  bool refines = false;

  Bytes data;  // from the first coded byte to `end_marker` at least
  uint8_t end_marker = kEndOfImage;

  std::span<const Member> own_members() const { return std::span(members).first(member_count); }
  size_t blocks() const { return mcus.area() * mcu_blocks; }
  // A block's number in the order of the scan is the sum of these two.
  size_t row_offset(const Member& member, int row) const {
    const auto [height, width] = member.blocks;
    return size_t{1} * (row / height) * mcus.width * mcu_blocks + member.first_block +
           size_t{1} * (row % height) * width;
  }
  uint32_t column_offset(const Member& member, int column) const {
    return column / member.blocks.width * mcu_blocks + column % member.blocks.width;
  }
};

struct Header : ImageHeader {
  Size size;
  int component_count = 0;
  std::array<Component, kMaxComponents> components;
  bool is_progressive = false;
  bool is_rgb = false;  // not YCbCr
  std::vector<ScanHeader> scans;
  Bytes exif;  // the TIFF structure, if any
  Bytes xmp;
};

// Accepts only what libjpeg reads without a warning, and our decoder knows. Throws Declined.
Header read_header(Bytes file);

}  // namespace headrace::jpeg
