#pragma once

#include "codecs/codec.h"
#include "codecs/jpeg/decoder.h"
#include "codecs/orientation.h"

namespace headrace::HEADRACE_ISA {

class JpegCodec final : public Codec {
 public:
  bool recognizes(const Input& input) const override {
    const auto* file = std::get_if<Bytes>(&input);
    return file != nullptr && jpeg::is_jpeg(*file);
  }

  std::shared_ptr<ImageHeader> read_header(const Input& input,
                                           const DecodeOptions& options) const override {
    if (options.is_mask) throw Declined("JPEG");
    if (options.alpha == Alpha::add) throw Declined("mode=\"RGBA\"");
    auto header = std::make_shared<jpeg::Header>(jpeg::read_header(std::get<Bytes>(input)));
    header->origin = {{0, header->size, header->component_count},
                      options.exif ? find_orientation(header->exif, header->xmp) : 1};
    header->most_reduction = options.draft ? jpeg::kBlockSide : 1;
    return header;
  }

  RowSource& decode(const ImageHeader& header, const Part& part, Stopwatch& stopwatch) override {
    decoder_.open(static_cast<const jpeg::Header&>(header), part.region, part.reduction, stopwatch);
    return decoder_;
  }

 private:
  JpegDecoder decoder_;
};

}  // namespace headrace::HEADRACE_ISA
