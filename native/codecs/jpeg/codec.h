#pragma once

#include "codecs/codec.h"
#include "codecs/jpeg/decoder.h"
#include "codecs/jpeg/orientation.h"

namespace headrace::HEADRACE_ISA {

class JpegCodec final : public Codec {
 public:
  bool recognizes(const Input& input) const override {
    const auto* file = std::get_if<Bytes>(&input);
    return file != nullptr && file->size() >= 2 && (*file)[0] == 0xFF && (*file)[1] == 0xD8;
  }

  std::shared_ptr<ImageHeader> read_header(const Input& input,
                                           const DecodeOptions& options) const override {
    auto header = std::make_shared<jpeg::Header>(jpeg::read_header(std::get<Bytes>(input)));
    header->origin = {{0, header->size, header->component_count},
                      options.exif ? jpeg::find_orientation(*header) : 1};
    return header;
  }

  RowSource& decode(const ImageHeader& header, int /*frame*/, Rect region, int /*channels*/,
                    Stopwatch& stopwatch) override {
    decoder_.open(static_cast<const jpeg::Header&>(header), region, stopwatch);
    return decoder_;
  }

 private:
  JpegDecoder decoder_;
};

}  // namespace headrace::HEADRACE_ISA
