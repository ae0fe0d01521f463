// Reads a JPEG's markers up to its scan.
#pragma once

#include <array>
#include <cstdint>

#include "codecs/codec.h"
#include "core/image.h"

namespace headrace::jpeg {

constexpr int kBlockSide = 8;
constexpr int kBlockValues = 64;
constexpr int kMaxComponents = 3;
constexpr int kMaxMcuBlocks = 6;

using Quantizers = std::array<uint16_t, kBlockValues>;  // in zigzag order

struct HuffmanSpec {
  std::array<uint8_t, 16> counts{};  // of codes with 1 to 16 bits
  std::array<uint8_t, 256> symbols{};

  bool operator==(const HuffmanSpec&) const = default;
};

struct Component {
  Size blocks{1, 1};    // in one MCU
  int first_block = 0;  // its place in the MCU
  Quantizers quantizers{};
  HuffmanSpec dc;
  HuffmanSpec ac;
};

struct Header : ImageHeader {
  Size size;
  int component_count = 0;
  std::array<Component, kMaxComponents> components;
  int mcu_blocks = 0;
  int restart_interval = 0;  // in MCUs; 0 for none
  Bytes exif;                // the TIFF structure, if any
  Bytes xmp;
  Bytes scan;  // from the first coded byte to the end of the file

  Size mcu_size() const {
    return {components[0].blocks.height * kBlockSide, components[0].blocks.width * kBlockSide};
  }
  Size mcus() const {
    return {divide_up(size.height, mcu_size().height), divide_up(size.width, mcu_size().width)};
  }
  int interval_mcus() const {
    return restart_interval > 0 ? restart_interval : static_cast<int>(mcus().area());
  }
};

// Accepts only what libjpeg reads without a warning, and our decoder knows. Throws Declined.
Header read_header(Bytes file);

}  // namespace headrace::jpeg
