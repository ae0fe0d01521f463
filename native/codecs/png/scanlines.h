// The rows of a PNG's region, with their samples as stored but at least a byte each.
#pragma once

#include <array>
#include <cstdint>
#include <memory>

#include "codecs/png/header.h"
#include "codecs/png/inflater.h"
#include "core/memory.h"
#include "core/stopwatch.h"

namespace headrace::HEADRACE_ISA {

// An interlaced file holds seven small images ("passes"), one after another, that fill a grid each.
// Each gets an inflater of its own, so that memory follows the rows in use here too.
class Scanlines {
 public:
  // `header`, `stream` and `stopwatch` must outlive the calls of row(). Both throw Declined.
  void open(const png::Header& header, Bytes stream, Rect region, Stopwatch& stopwatch);
  // As RowSource::row().
  const uint8_t* row(int y);

  // The pixels of a pass.
  struct Grid {
    int top;
    int left;
    int down;  // from one to the next
    int across;

    int rows_before(int y) const { return (y - top + down - 1) / down; }
    int columns_before(int x) const { return (x - left + across - 1) / across; }
  };

 private:
  struct Pass {
    Grid grid{};
    Size size;
    int first_column = 0;  // those in the region
    int end_column = 0;
    int end_row = 0;
    bool finishes = false;  // it reads the stream's end

    Inflater inflater;
    Scratch<uint8_t> strip;
    size_t strip_stride = 0;
    int strip_top = 0;
    int strip_rows = 0;
  };

  int rows_at_once(const Pass& pass) const;
  void next_strip(Pass& pass);
  // The region's part of the pass's row.
  const uint8_t* row_of(Pass& pass, int y);

  const png::Header* header_ = nullptr;
  Stopwatch* stopwatch_ = nullptr;
  Rect region_;
  std::array<std::unique_ptr<Pass>, 7> passes_;  // large, so made when needed
  size_t pass_count_ = 0;
  Scratch<uint8_t> widened_;
  Scratch<uint8_t> joined_;
};

}  // namespace headrace::HEADRACE_ISA
