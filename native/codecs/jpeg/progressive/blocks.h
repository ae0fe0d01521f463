// The blocks of a progressive JPEG.
//
// All of a component's AC scans advance together, a row of blocks at a time, each from its own
// place in the file. So memory follows the rows in use, and no scan is read below the last of them.
#pragma once

#include <array>
#include <vector>

#include "codecs/jpeg/block_source.h"
#include "codecs/jpeg/progressive/ac_scan.h"
#include "codecs/jpeg/progressive/dc_scans.h"

namespace headrace::HEADRACE_ISA {

class ProgressiveBlocks final : public BlockSource {
 public:
  void open(const jpeg::Header& header, const jpeg::Cover& cover, Stopwatch& stopwatch) override;
  void decode(int component, int top, int bottom, BlockSink& sink) override;

 private:
  struct Progress {
    std::vector<AcScan*> scans;  // the last of the file comes first
    int next_row = 0;
  };

  void decode_row(int component, BlockRow row);

  const jpeg::Header* header_ = nullptr;
  const jpeg::Cover* cover_ = nullptr;
  DcScans dc_;
  std::vector<AcScan> scans_;  // only grows, so that their buffers are used again
  std::array<Progress, jpeg::kMaxComponents> progress_;
  Scratch<uint64_t> masks_;
  Scratch<int16_t> coefficients_;
  Coefficients group_{};
};

}  // namespace headrace::HEADRACE_ISA
