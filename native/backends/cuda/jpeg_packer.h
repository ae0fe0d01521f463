// The CPU's share of decoding on the GPU: it walks the scan, and packs what the region needs.
#pragma once

#include <array>
#include <optional>

#include "backends/cuda/sample_writer.h"
#include "codecs/jpeg/cover.h"
#include "codecs/jpeg/scan.h"
#include "core/stopwatch.h"

namespace headrace::HEADRACE_ISA {

class JpegPacker {
 public:
  // The header, if it is of a JPEG that the GPU decodes: grey, 4:4:4, 4:2:2 or 4:2:0, in one scan.
  static const jpeg::Header* accepted(const ImageHeader& image);
  // Adds the work of the first two phases, which paints `region` on the target. Throws Declined.
  void pack(const jpeg::Header& header, Rect region, cuda::Conversion conversion,
            const cuda::Target& target, cuda::SampleWriter& writer, Stopwatch& stopwatch);

 private:
  struct Table {
    std::optional<jpeg::HuffmanSpec> spec;
    cuda::HuffmanTable built;
  };

  cuda::BlocksTask pack_mcus(const jpeg::ScanHeader& scan, Rect mcus,
                             cuda::SampleWriter& writer) const;
  const cuda::HuffmanTable& table(const jpeg::ScanHeader& scan, int component);

  Scan scan_;
  std::array<Table, jpeg::kMaxComponents> tables_;
};

}  // namespace headrace::HEADRACE_ISA
