// What the backends need of an image format. codecs/codecs.cpp lists the codecs.
#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "core/decode_options.h"
#include "core/image.h"
#include "core/stopwatch.h"
#include "core/video.h"
#include "kernels/float_image.h"
#include "kernels/rows.h"

namespace headrace {

// A codec derives from this, and adds what it needs to decode the image later.
struct ImageHeader {
  virtual ~ImageHeader() = default;

  Origin origin;
  bool compressed = true;  // so decoding is costly, and a damaged file may claim any size
  size_t codec = 0;        // its number in the list
  int most_reduction = 1;  // see Part
  ValueRange float_range;
  const Timeline* timeline = nullptr;  // only a compressed video has one
};

// What is wanted of an image.
struct Part {
  int frame = 0;
  Rect region;
  int channels = 0;  // the first so many, at least
  // A power of two. Above 1, `region` is of a draft: the image with its sides divided by this.
  int reduction = 1;
};

// One instance serves one thread, and keeps its scratch memory from image to image.
//
// A codec throws Declined at anything for which it can't promise Pillow's pixels. The engine then
// leaves that image to Pillow, as it does with one that no codec recognizes.
class Codec {
 public:
  virtual ~Codec() = default;
  virtual bool recognizes(const Input& input) const = 0;
  // The header may refer to the input's memory and to the options.
  virtual std::shared_ptr<ImageHeader> read_header(const Input& input,
                                                   const DecodeOptions& options) const = 0;
  // The rows can be read until the next call, and reading them may throw Declined too.
  virtual RowSource& decode(const ImageHeader& header, const Part& part, Stopwatch& stopwatch) = 0;
  // Fills `out` with the part's stored values. Only a codec for over 8 bits needs its own.
  virtual void decode_floats(const ImageHeader& header, const Part& part, const FloatImage& out,
                             Stopwatch& stopwatch) {
    RowSource& rows = decode(header, part, stopwatch);
    for (int y = 0; y < out.size.height; ++y) {
      const Row row = rows.row(y);
      for (int c = 0; c < out.channels; ++c) std::copy_n(row[c], out.size.width, out.line(c, y));
    }
  }
};

using Codecs = std::vector<std::unique_ptr<Codec>>;

#ifdef HEADRACE_ISA
namespace HEADRACE_ISA {
Codecs make_codecs();
}
#endif

// Returns null if the image is one for Pillow.
inline std::shared_ptr<ImageHeader> read_header(const Codecs& codecs, const Input& input,
                                                const DecodeOptions& options) {
  const auto* decoded = std::get_if<Decoded>(&input);
  if (options.scales_levels && (decoded == nullptr || !decoded->converted)) return nullptr;
  for (size_t n = 0; n < codecs.size(); ++n) {
    if (!codecs[n]->recognizes(input)) continue;
    std::shared_ptr<ImageHeader> header = codecs[n]->read_header(input, options);
    header->codec = n;
    header->origin.as_floats |= options.as_floats;
    header->float_range = options.float_range;
    return header;
  }
  return nullptr;
}

}  // namespace headrace
