// What sequential and progressive JPEGs have in common: they give the coefficients of blocks.
#pragma once

#include "codecs/jpeg/coefficients.h"
#include "codecs/jpeg/cover.h"
#include "core/stopwatch.h"

namespace headrace::HEADRACE_ISA {

class BlockSink {
 public:
  virtual ~BlockSink() = default;
  // Takes the next kShorts blocks, and may change them. Empty blocks fill the last group.
  virtual void put(Coefficients& group) = 0;
};

// Both functions throw Declined.
class BlockSource {
 public:
  virtual ~BlockSource() = default;
  // `header` and `cover` must outlive the calls of decode().
  virtual void open(const jpeg::Header& header, const jpeg::Cover& cover, Stopwatch& stopwatch) = 0;
  // Gives the cover's blocks in some rows, which lie below the component's earlier ones.
  virtual void decode(int component, int top, int bottom, BlockSink& sink) = 0;
};

}  // namespace headrace::HEADRACE_ISA
