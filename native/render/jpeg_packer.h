// The CPU's share of decoding on the GPU: it walks the scan, and packs what the region needs.
#pragma once

#include <array>
#include <optional>

#include "core/stopwatch.h"
#include "cuda/draft.h"
#include "jpeg/cover.h"
#include "jpeg/scan.h"

namespace headrace::HEADRACE_LEVEL {

class JpegPacker {
 public:
  // Adds the work of the first two turns, which paints `region` on the target. Throws Declined.
  void pack(const jpeg::Header& header, Rect region, cuda::Conversion conversion,
            const cuda::Target& target, cuda::Draft& draft, Stopwatch& stopwatch);

 private:
  struct Table {
    std::optional<jpeg::HuffmanSpec> spec;
    cuda::HuffmanTable built;
  };

  cuda::BlocksTask pack_mcus(const jpeg::Header& header, Rect mcus, cuda::Draft& draft) const;
  const cuda::HuffmanTable& table(const jpeg::Header& header, int component);

  Scan scan_;
  std::array<Table, jpeg::kMaxComponents> tables_;
};

}  // namespace headrace::HEADRACE_LEVEL
