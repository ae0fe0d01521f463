#include "kernels/pick.h"

#include <algorithm>

namespace headrace::HEADRACE_ISA {

Picker::Run Picker::longest_run() const {
  const int width = static_cast<int>(columns_.size());
  Run longest;
  for (const int direction : {1, -1}) {
    for (int first = 0, end = 0; first < width; first = end) {
      end = first + 1;
      if (columns_[first] == kFill) continue;
      while (end < width && columns_[end] != kFill &&
             columns_[end] == columns_[end - 1] + direction)
        ++end;
      if (end - first > longest.source.length) {
        longest = {first,
                   {std::min(columns_[first], columns_[end - 1]), end - first, direction < 0}};
      }
    }
  }
  return longest;
}

bool Picker::find_shuffles() {
  shuffles_.assign(round_up<size_t>(columns_.size(), kVectorBytes), 0);
  lane_starts_.assign(shuffles_.size() / kLaneBytes, 0);
  for (size_t first = 0; first < columns_.size(); first += kLaneBytes) {
    const size_t end = std::min(first + kLaneBytes, columns_.size());
    const auto [start, last] = std::minmax(columns_[first], columns_[end - 1]);
    if (last - start >= kLaneBytes) return false;
    lane_starts_[first / kLaneBytes] = start;
    for (size_t x = first; x < end; ++x) shuffles_[x] = columns_[x] - start;
  }
  return true;
}

void Picker::shuffle_row(const uint8_t* from, uint8_t* to) const {
  if constexpr (kCanShuffle) {
    const int* starts = lane_starts_.data();
    for (size_t x = 0; x < shuffles_.size(); x += kVectorBytes, starts += kLanes) {
      const auto bytes = load_lanes<U8>([&](int lane) { return from + starts[lane]; });
      store(to + x, shuffle(bytes, load<U8>(&shuffles_[x])));
    }
  }
}

void Picker::pick_row(const uint8_t* __restrict from, Run longest, uint8_t fill,
                      uint8_t* __restrict to) const {
  const int* columns = columns_.data();
  // Only a constant border has columns to fill, and those are all that lie beside the run.
  const auto one_by_one = [&](size_t first, size_t end) {
    if (first < end && columns[first] == kFill) return std::fill(to + first, to + end, fill);
    for (size_t x = first; x < end; ++x) to[x] = from[columns[x]];
  };
  const uint8_t* adjacent = from + longest.source.start;
  if (longest.source.backwards) {
    std::reverse_copy(adjacent, adjacent + longest.source.length, to + longest.first);
  } else {
    std::copy_n(adjacent, longest.source.length, to + longest.first);
  }
  one_by_one(0, longest.first);
  one_by_one(longest.first + longest.source.length, columns_.size());
}

void Picker::run(const Pass& pass, int channels, RowSource& source, RowSink& sink) {
  find_picks(pass.vertical, pass.sampling, rows_);
  find_picks(pass.horizontal, pass.sampling, columns_);
  const int width = pass.size().width;
  const Run longest = longest_run();
  const bool in_place = longest.source.length == width && !longest.source.backwards;
  const bool shuffles = kCanShuffle && pass.sampling == Sampling::nearest && find_shuffles();
  out_.reserve(width, channels);
  // Where all is padding, the GPU's backend still decodes a row. Both must find the same damage.
  if (std::ranges::count(rows_, kFill) == std::ssize(rows_)) source.row(0);

  const Span order{0, pass.size().height,
                   pass.vertical.source.backwards != pass.vertical.kept.backwards};
  for (int n = 0; n < order.length; ++n) {
    const int y = order[n];
    Row row = out_.row();
    const bool is_new = n == 0 || rows_[y] != rows_[order[n - 1]];  // else out_ has the row
    if (rows_[y] == kFill) {
      for (int c = 0; is_new && c < channels; ++c) std::fill_n(out_[c], width, pass.fill[c]);
    } else if (in_place || is_new) {
      const Row from = source.row(rows_[y]);
      for (int c = 0; c < channels; ++c) {
        if (in_place) {
          row[c] = from[c] + longest.source.start;
        } else if (shuffles) {
          shuffle_row(from[c], out_[c]);
        } else {
          pick_row(from[c], longest, pass.fill[c], out_[c]);
        }
      }
    }
    sink.put(y, row);
  }
}

}  // namespace headrace::HEADRACE_ISA
