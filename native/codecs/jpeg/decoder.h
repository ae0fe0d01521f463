// Decodes a region of a JPEG as its rows are asked for.
#pragma once

#include <array>

#include "codecs/jpeg/plane.h"
#include "codecs/jpeg/progressive/blocks.h"
#include "codecs/jpeg/sequential.h"
#include "kernels/rows.h"

namespace headrace::HEADRACE_ISA {

class JpegDecoder final : public RowSource {
 public:
  // `header` and `stopwatch` must outlive the calls of row(). Both functions throw Declined.
  void open(const jpeg::Header& header, Rect region, int reduction, Stopwatch& stopwatch);
  // Red, green and blue, or grey alone.
  Row row(int y) override;

 private:
  const jpeg::Header* header_ = nullptr;
  Rect region_;
  jpeg::Cover cover_;
  SequentialBlocks sequential_;
  ProgressiveBlocks progressive_;
  std::array<Plane, jpeg::kMaxComponents> planes_;
  RowBuffer rgb_;
};

}  // namespace headrace::HEADRACE_ISA
