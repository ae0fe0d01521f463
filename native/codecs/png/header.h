// Reads all of a PNG but its compressed data.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "codecs/codec.h"

namespace headrace::png {

constexpr std::string_view kSignature = "\x89PNG\r\n\x1A\n";

struct Header : ImageHeader {
  const DecodeOptions* options = nullptr;
  Size size;
  int depth = 0;    // the bits of a sample
  int samples = 0;  // in a pixel
  bool is_indexed = false;
  bool is_interlaced = false;
  Bytes palette;
  Bytes palette_alphas;

  // What the samples stand for: grey or RGB, and perhaps alpha. A mask's indices count as grey.
  int colours = 0;
  bool has_alpha = false;

  Bytes data_chunks;  // all of them, with their lengths, types and CRCs
  size_t data_size = 0;

  // After samples of fewer than 8 bits have got a byte each.
  int pixel_bytes() const { return samples * divide_up(depth, 8); }
  size_t row_bytes(int width) const {
    return divide_up<size_t>(size_t{1} * width * samples * depth, 8);
  }
};

// Checks every chunk's CRC, so that damage is found whichever rows are decoded. Throws Declined or
// SampleFailure.
Header read_header(Bytes file, const DecodeOptions& options);

// Copies the contents of the data chunks end to end.
void copy_data(const Header& header, uint8_t* to);

}  // namespace headrace::png
