// A record that is read on demand: only the pages that its parser looks at.
#pragma once

#include <cstdint>
#include <vector>

#include "containers/example.h"
#include "core/memory.h"
#include "io/extent.h"

namespace headrace {

// Its methods throw SampleFailure, as do those of its Example.
class PagedRecord {
 public:
  explicit PagedRecord(int descriptor) : descriptor_(descriptor) {}
  PagedRecord(const PagedRecord&) = delete;
  PagedRecord& operator=(const PagedRecord&) = delete;
  ~PagedRecord() = default;

  // Moves to another record of the file, which invalidates any earlier Example.
  void move_to(Range range);
  Example example();
  // Reads the whole record.
  void check_crc();

 private:
  void page_in(Bytes bytes);
  Bytes record() const { return {memory_.data(), range_.size}; }

  int descriptor_;
  Range range_{};
  Scratch<uint8_t> memory_;
  std::vector<bool> present_;  // for each of the file's pages that the record reaches
  Pager pager_ = [this](Bytes bytes) { page_in(bytes); };
};

}  // namespace headrace
