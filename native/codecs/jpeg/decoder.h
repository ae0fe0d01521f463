// Decodes a region of a JPEG, a band of MCU rows at a time, as its rows are asked for.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "codecs/jpeg/blocks.h"
#include "codecs/jpeg/colour.h"
#include "codecs/jpeg/header.h"
#include "codecs/jpeg/idct.h"
#include "codecs/jpeg/scan.h"
#include "core/image.h"
#include "core/memory.h"
#include "core/stopwatch.h"
#include "kernels/rows.h"

namespace headrace::HEADRACE_ISA {

class JpegDecoder final : public RowSource {
 public:
  // `header` and `stopwatch` must outlive the calls of row(). Both functions throw Declined.
  void open(const jpeg::Header& header, Rect region, Stopwatch& stopwatch);
  // Red, green and blue, or grey alone.
  Row row(int y) override;

 private:
  // One component's samples. A band's rows of blocks lie end to end in one strip, 8 lines high, so
  // that the inverse DCT can fill whole vectors. Upsampling reads across the edge of a band, so the
  // last two strips are kept.
  struct Plane {
    InverseDct idct;
    Rect blocks;
    Scratch<uint8_t> strips;
    size_t line_stride = 0;
    std::array<int, 2> bands{};  // which band each strip holds
    int band_rows = 0;           // rows of blocks in a band
    int recent_row = 0;          // the row of blocks that starts at recent_line
    const uint8_t* recent_line = nullptr;
  };

  // The AC tables for the Scan::Slot of the same number.
  struct AcSlot {
    std::optional<jpeg::HuffmanSpec> built_from;
    AcTables tables;
  };

  // The samples of row `y` of a component, from the first decoded column on.
  const uint8_t* samples(int component, int y);
  void seek(int component, int row);
  void decode_band(int component, int band, uint8_t* strip);
  const uint8_t* full_chroma(int component, int y);

  const jpeg::Header* header_ = nullptr;
  Stopwatch* stopwatch_ = nullptr;
  Rect region_;
  Scan scan_;
  std::array<AcSlot, jpeg::kMaxComponents> ac_slots_;
  BlockQueue queue_;
  std::array<Plane, jpeg::kMaxComponents> planes_;
  Upsampler upsampler_;
  RowBuffer chroma_;
  RowBuffer rgb_;
};

}  // namespace headrace::HEADRACE_ISA
