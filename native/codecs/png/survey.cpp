#include "codecs/png/survey.h"

#include "codecs/cursor.h"

namespace headrace::HEADRACE_ISA {
namespace {

constexpr uint8_t kDarkBits = 0x0F;  // of a high byte

uint8_t all_bits(const uint8_t* plane, int width) {
  uint8_t bits = 0;
  for (int x = 0; x < width; ++x) bits |= plane[x];
  return bits;
}

}  // namespace

Survey::Survey(const png::Header& header) : header_(header) {
  const DecodeOptions& options = *header.options;
  may_be_all_alpha_ = !options.is_mask && header.has_alpha && options.alpha == Alpha::drop &&
                      options.background.empty();
  may_be_dark_ = !options.is_mask && header.depth == 16 && options.deep_levels.empty();
  is_wide_mask_ = options.is_mask && header.samples > 1;
}

bool Survey::varies(const uint8_t* plane, int& first) const {
  if (first < 0) first = plane[0];
  return plane[0] != first || !std::equal(plane + 1, plane + header_.size.width, plane);
}

void Survey::check_mask(const Row& bytes, int& first_alpha) const {
  for (int c = 1; c < header_.colours; ++c)
    require(std::equal(bytes[0], bytes[0] + header_.size.width, bytes[c]));
  require(!header_.has_alpha || !varies(bytes[header_.colours], first_alpha));
}

void Survey::add(const uint8_t* stored, PngColours& colours) {
  const Row levels = colours.levels(stored, true);
  const Row low_bytes = header_.depth == 16 ? colours.low_bytes(stored) : Row{};
  if (is_wide_mask_) {
    check_mask(levels, firsts_[0]);
    if (header_.depth == 16) check_mask(low_bytes, firsts_[1]);
  }
  if (may_be_all_alpha_) alpha_varies_ |= varies(levels[header_.colours], firsts_[3]);
  for (int c = 0; c < header_.colours; ++c) {
    may_be_all_alpha_ = may_be_all_alpha_ && !varies(levels[c], firsts_[c]);
    if (!may_be_dark_) continue;
    const uint8_t high = all_bits(levels[c], header_.size.width);
    may_be_dark_ = high <= kDarkBits;
    is_black_ &= (high | all_bits(low_bytes[c], header_.size.width)) == 0;
  }
}

void Survey::finish() const {
  require(!may_be_all_alpha_ || !alpha_varies_, "PNG of one colour");
  require(!may_be_dark_ || is_black_, "dark 16-bit PNG");
}

}  // namespace headrace::HEADRACE_ISA
