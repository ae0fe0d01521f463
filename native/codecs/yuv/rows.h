#pragma once

#include <cstdint>

#include "core/video.h"
#include "kernels/rows.h"
#include "kernels/simd.h"

namespace headrace::HEADRACE_ISA {

// A region of a frame, converted to RGB as its rows are asked for, in any order. A pixel takes the
// chroma of the cell that it lies in, so its colour doesn't depend on the region.
class YuvRows final : public RowSource {
 public:
  void open(const YuvFrame& frame, Rect region);
  Row row(int y) override;

  // With 13 bits after the point.
  struct Weights {
    int luma;
    int red_of_v;
    int green_of_u;
    int green_of_v;
    int blue_of_u;
  };

 private:
  template <class Value>
  void convert(int y);
  const uint8_t* line(int plane, int y, int x, int count, uint8_t* spare) const;
  template <class Value>
  const uint8_t* chroma_line(int plane, int y);

  YuvFrame frame_;
  Rect region_;   // it starts at a chroma cell's left edge
  int lead_ = 0;  // the columns that were added for that
  Weights weights_{};
  int chroma_row_ = 0;  // that `chroma_` points at
  std::array<const uint8_t*, 2> chroma_{};
  RowBuffer yuv_;
  RowBuffer rgb_;
};

}  // namespace headrace::HEADRACE_ISA
