#include "kernels/pick.h"

#include <algorithm>

namespace headrace::HEADRACE_ISA {

Picker::Stretch Picker::longest_stretch() const {
  const int width = static_cast<int>(columns_.size());
  Stretch longest;
  for (const int step : {1, -1}) {
    for (int first = 0, end = 0; first < width; first = end) {
      end = first + 1;
      if (columns_[first] == kFill) continue;
      while (end < width && columns_[end] != kFill && columns_[end] == columns_[end - 1] + step)
        ++end;
      if (end - first > longest.source.length) {
        longest = {first, {std::min(columns_[first], columns_[end - 1]), end - first, step < 0}};
      }
    }
  }
  return longest;
}

void Picker::pick_row(const uint8_t* __restrict from, Stretch stretch, uint8_t fill,
                      uint8_t* __restrict to) const {
  const int* columns = columns_.data();
  const auto one_by_one = [&](size_t first, size_t end) {
    for (size_t x = first; x < end; ++x) to[x] = columns[x] == kFill ? fill : from[columns[x]];
  };
  const uint8_t* adjacent = from + stretch.source.start;
  if (stretch.source.backwards) {
    std::reverse_copy(adjacent, adjacent + stretch.source.length, to + stretch.first);
  } else {
    std::copy_n(adjacent, stretch.source.length, to + stretch.first);
  }
  one_by_one(0, stretch.first);
  one_by_one(stretch.first + stretch.source.length, columns_.size());
}

void Picker::run(const Pass& pass, int channels, RowSource& source, RowSink& sink) {
  find_picks(pass.vertical, pass.sampling, rows_);
  find_picks(pass.horizontal, pass.sampling, columns_);
  const int width = pass.size().width;
  const Stretch stretch = longest_stretch();
  const bool in_place = stretch.source.length == width && !stretch.source.backwards;
  out_.reserve(width, channels);

  const Span order{0, pass.size().height,
                   pass.vertical.source.backwards != pass.vertical.kept.backwards};
  for (int n = 0; n < order.length; ++n) {
    const int y = order[n];
    Row row = out_.row();
    if (rows_[y] == kFill) {
      for (int c = 0; c < channels; ++c) std::fill_n(out_[c], width, pass.fill[c]);
    } else if (in_place || n == 0 || rows_[y] != rows_[order[n - 1]]) {  // or it is still there
      const Row from = source.row(rows_[y]);
      for (int c = 0; c < channels; ++c) {
        if (in_place) {
          row[c] = from[c] + stretch.source.start;
        } else {
          pick_row(from[c], stretch, pass.fill[c], out_[c]);
        }
      }
    }
    sink.put(y, row);
  }
}

}  // namespace headrace::HEADRACE_ISA
