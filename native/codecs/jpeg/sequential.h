// The blocks of a baseline JPEG, whose components may each have a scan of their own.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <vector>

#include "codecs/jpeg/block_source.h"
#include "codecs/jpeg/blocks.h"
#include "codecs/jpeg/scan.h"

namespace headrace::HEADRACE_ISA {

class SequentialBlocks final : public BlockSource {
 public:
  void open(const jpeg::Header& header, const jpeg::Cover& cover, Stopwatch& stopwatch) override;
  void decode(int component, int top, int bottom, BlockSink& sink) override;

 private:
  struct IndexedScan {
    // The AC tables for the Scan::Slot of the same number.
    struct AcSlot {
      std::optional<jpeg::HuffmanSpec> built_from;
      AcTables tables;
    };

    Scan index;
    std::array<AcSlot, jpeg::kMaxComponents> ac_slots;
  };

  // Where a component's blocks are.
  struct Place {
    size_t scan = 0;
    int member = 0;
    std::vector<uint32_t> columns;  // counted from the first
    uint32_t first_column = 0;
  };

  const jpeg::Header* header_ = nullptr;
  const jpeg::Cover* cover_ = nullptr;
  std::array<std::unique_ptr<IndexedScan>, jpeg::kMaxComponents>
      scans_;  // large, so made when needed
  std::array<Place, jpeg::kMaxComponents> places_;
  BlockQueue queue_;
};

}  // namespace headrace::HEADRACE_ISA
