// What the backends need of an image format. codecs/codecs.cpp lists the codecs.
#pragma once

#include <memory>
#include <vector>

#include "core/image.h"
#include "core/stopwatch.h"
#include "kernels/rows.h"

namespace headrace {

// A codec derives from this, and adds what it needs to decode the image later.
struct ImageHeader {
  virtual ~ImageHeader() = default;

  Origin origin;
  bool compressed = true;  // so decoding is costly, and a damaged file may claim any size
  size_t codec = 0;        // its number in the list
};

// One instance serves one thread, and keeps its scratch memory from image to image.
//
// A codec throws Declined at anything for which it can't promise Pillow's pixels. The engine then
// leaves that image to Pillow, as it does with one that no codec recognizes.
class Codec {
 public:
  virtual ~Codec() = default;
  virtual bool recognizes(const Input& input) const = 0;
  // The header may refer to the input's memory.
  virtual std::shared_ptr<ImageHeader> read_header(const Input& input,
                                                   const DecodeOptions& options) const = 0;
  // The rows of a region, with at least its first `channels` channels. They can be read until the
  // next call, and reading them may throw Declined too.
  virtual RowSource& decode(const ImageHeader& header, int frame, Rect region, int channels,
                            Stopwatch& stopwatch) = 0;
};

using Codecs = std::vector<std::unique_ptr<Codec>>;

#ifdef HEADRACE_ISA
namespace HEADRACE_ISA {
Codecs make_codecs();
}
#endif

// Returns null if the image is one for Pillow.
inline std::shared_ptr<const ImageHeader> read_header(const Codecs& codecs, const Input& input,
                                                      const DecodeOptions& options) {
  const auto* decoded = std::get_if<Decoded>(&input);
  if (options.converts_in_python && (decoded == nullptr || !decoded->converted)) return nullptr;
  for (size_t n = 0; n < codecs.size(); ++n) {
    if (!codecs[n]->recognizes(input)) continue;
    std::shared_ptr<ImageHeader> header = codecs[n]->read_header(input, options);
    header->codec = n;
    return header;
  }
  return nullptr;
}

}  // namespace headrace
