// Finds the PNGs that Python refuses because 8-bit colours, or one value a pixel, would lose their
// picture. That depends on the whole image, but most show in their first rows that they are fine.
#pragma once

#include <array>
#include <cstdint>

#include "codecs/png/colours.h"

namespace headrace::HEADRACE_ISA {

class Survey {
 public:
  explicit Survey(const png::Header& header);

  // Whether further rows could still change the verdict.
  bool is_open() const { return may_be_all_alpha_ || may_be_dark_ || is_wide_mask_; }
  // These two throw Declined. `colours` is open for whole rows.
  void add(const uint8_t* stored, PngColours& colours);
  void finish() const;

 private:
  // Whether a plane differs anywhere from the first of its values that was ever seen.
  bool varies(const uint8_t* plane, int& first) const;
  void check_mask(const Row& bytes, int& first_alpha) const;

  const png::Header& header_;
  bool may_be_all_alpha_;  // one colour, and alpha that is dropped
  bool may_be_dark_;       // 16-bit values that all fit 12 bits
  bool is_wide_mask_;      // its colours must be grey, and its alpha constant
  bool alpha_varies_ = false;
  bool is_black_ = true;
  std::array<int, 4> firsts_ = {-1, -1, -1, -1};
};

}  // namespace headrace::HEADRACE_ISA
