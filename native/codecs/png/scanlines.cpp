#include "codecs/png/scanlines.h"

#include "codecs/png/unfilter.h"
#include "kernels/rows.h"

namespace headrace::HEADRACE_ISA {
namespace {

using Grid = Scanlines::Grid;

constexpr std::array<Grid, 1> kWhole = {{{0, 0, 1, 1}}};
constexpr std::array<Grid, 7> kInterlaced = {{{0, 0, 8, 8},
                                              {0, 4, 8, 8},
                                              {4, 0, 8, 4},
                                              {0, 2, 4, 4},
                                              {2, 0, 4, 2},
                                              {0, 1, 2, 2},
                                              {1, 0, 2, 1}}};
constexpr size_t kMostStripBytes = size_t{1} << 20;  // unless one row is longer
static_assert(Strip::kSlack <= Inflater::kSlack && kRowSlack <= Strip::kSlack);

// Gives each sample a byte, and multiplies it by `scale`.
template <int kDepth>
void widen(const uint8_t* __restrict from, size_t bytes, uint8_t scale, uint8_t* __restrict to) {
  constexpr int kSamples = 8 / kDepth;
  for (size_t at = 0; at < bytes; ++at) {
    for (int n = 0; n < kSamples; ++n) {
      to[kSamples * at + n] = static_cast<uint8_t>(from[at] << kDepth * n) >> (8 - kDepth);
    }
  }
  for (size_t at = 0; scale > 1 && at < kSamples * bytes; ++at) to[at] *= scale;
}

// Pillow spreads grey over 0 to 255, but a mask of one bit is boolean.
uint8_t scale_of(const png::Header& header) {
  const bool is_boolean = header.options->is_mask && header.depth == 1;
  return header.is_indexed || is_boolean ? 1 : 255 / ((1 << header.depth) - 1);
}

template <size_t kPixelBytes>
void spread(const uint8_t* from, size_t count, size_t step, uint8_t* to) {
  for (size_t x = 0; x < count; ++x)
    std::memcpy(to + x * step * kPixelBytes, from + x * kPixelBytes, kPixelBytes);
}

}  // namespace

void Scanlines::open(const png::Header& header, Bytes stream, Rect region, Stopwatch& stopwatch) {
  header_ = &header;
  stopwatch_ = &stopwatch;
  region_ = region;
  pass_count_ = 0;
  const bool finishes = region.bottom() == header.size.height;
  for (const Grid& grid : header.is_interlaced ? std::span<const Grid>(kInterlaced) : kWhole) {
    const Size size{grid.rows_before(header.size.height), grid.columns_before(header.size.width)};
    if (size.area() == 0) continue;
    if (!passes_[pass_count_]) passes_[pass_count_] = std::make_unique<Pass>();
    Pass& pass = *passes_[pass_count_++];
    pass.grid = grid;
    pass.size = size;
    pass.first_column = grid.columns_before(region.left);
    pass.end_column = grid.columns_before(region.right());
    pass.end_row = grid.rows_before(region.bottom());
    pass.finishes = false;
    pass.strip_top = pass.strip_rows = 0;
    pass.strip_stride = round_up<size_t>(header.row_bytes(pass.end_column), 64) + 2 * Strip::kSlack;
    std::fill_n(pass.strip.reserve((rows_at_once(pass) + 2) * pass.strip_stride), pass.strip_stride,
                0);
    if (pass_count_ == 1) {
      const size_t longest_row = header.row_bytes(header.size.width) + 1;
      pass.inflater.open(stream,
                         std::clamp(kMostStripBytes, longest_row, longest_row * Strip::kMostRows),
                         finishes);
      continue;
    }
    const Pass& before = *passes_[pass_count_ - 2];
    pass.inflater.continue_from(before.inflater);
    for (int y = 0; y < before.size.height; ++y)
      pass.inflater.take(header.row_bytes(before.size.width) + 1);
  }
  passes_[pass_count_ - 1]->finishes = finishes;
  if (header.depth < 8) widened_.reserve(size_t{16} + region.width + kRowSlack);
  if (header.is_interlaced)
    joined_.reserve(size_t{1} * region.width * header.pixel_bytes() + kRowSlack);
  stopwatch.lap(Stage::inflate);
}

int Scanlines::rows_at_once(const Pass& pass) const {
  const size_t fitting = kMostStripBytes / (header_->row_bytes(pass.size.width) + 1);
  return static_cast<int>(std::clamp<size_t>(fitting, 1, Strip::kMostRows));
}

void Scanlines::next_strip(Pass& pass) {
  stopwatch_->lap(Stage::transform);
  Strip strip;
  strip.pixel_bytes = header_->pixel_bytes();
  strip.length = header_->row_bytes(pass.end_column);
  strip.out = pass.strip.data() + Strip::kSlack;
  strip.out_stride = pass.strip_stride;
  std::memmove(strip.out, strip.out + pass.strip_rows * strip.out_stride, strip.length);
  pass.strip_top += pass.strip_rows;
  strip.rows = pass.strip_rows = std::min(rows_at_once(pass), pass.end_row - pass.strip_top);
  strip.filtered_stride = header_->row_bytes(pass.size.width) + 1;
  strip.filtered = pass.inflater.take(strip.rows * strip.filtered_stride);
  if (pass.finishes && pass.strip_top + strip.rows == pass.size.height) pass.inflater.finish();
  stopwatch_->lap(Stage::inflate);
  unfilter(strip);
  stopwatch_->lap(Stage::decode);
}

const uint8_t* Scanlines::row_of(Pass& pass, int y) {
  while (y >= pass.strip_top + pass.strip_rows) next_strip(pass);
  const uint8_t* row =
      pass.strip.data() + Strip::kSlack + (y - pass.strip_top + 1) * pass.strip_stride;
  const int depth = header_->depth;
  if (depth >= 8) return row + header_->row_bytes(pass.first_column);
  const size_t first = pass.first_column / (8 / depth);
  const auto widen_row = depth == 1 ? widen<1> : depth == 2 ? widen<2> : widen<4>;
  widen_row(row + first, header_->row_bytes(pass.end_column) - first, scale_of(*header_),
            widened_.data());
  return widened_.data() + pass.first_column % (8 / depth);
}

const uint8_t* Scanlines::row(int y) {
  y += region_.top;
  static constexpr std::array<decltype(&spread<1>), 9> kSpreads = {
      nullptr, spread<1>, spread<2>, spread<3>, spread<4>, nullptr, spread<6>, nullptr, spread<8>};
  for (const auto& pass : std::span(passes_).first(pass_count_)) {
    const Grid grid = pass->grid;
    if (y % grid.down != grid.top) continue;
    const uint8_t* own = row_of(*pass, y / grid.down);
    if (grid.across == 1) return own;
    const size_t first = grid.left + pass->first_column * grid.across - region_.left;
    const int bytes = header_->pixel_bytes();
    kSpreads[bytes](own, pass->end_column - pass->first_column, grid.across,
                    joined_.data() + first * bytes);
  }
  return joined_.data();
}

}  // namespace headrace::HEADRACE_ISA
