// Undoes PNG's filters, for a strip of rows at a time.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/simd.h"

namespace headrace::HEADRACE_ISA {

struct Strip {
  // The same for every instruction set, so that all inflate equally far and find the same damage.
  static constexpr int kMostRows = 16;
  // Rows are read and written up to this far beyond both their ends.
  static constexpr size_t kSlack = 192;

  int rows = 0;
  int pixel_bytes = 0;
  size_t length = 0;                  // of the start of each row that is wanted
  const uint8_t* filtered = nullptr;  // each row starts with the number of its filter
  size_t filtered_stride = 0;
  // The row above the strip, then room for the strip's own and for one more.
  uint8_t* out = nullptr;
  size_t out_stride = 0;
};

// Throws Declined at an unknown filter.
void unfilter(const Strip& strip);

}  // namespace headrace::HEADRACE_ISA
