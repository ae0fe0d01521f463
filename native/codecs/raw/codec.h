// Pixels that need no decoding: arrays, clips of raw frames, and what Pillow has decoded.
#pragma once

#include "codecs/codec.h"
#include "core/errors.h"
#include "kernels/channels.h"

namespace headrace::HEADRACE_ISA {

class RawCodec final : public Codec {
 public:
  bool recognizes(const Input& input) const override {
    return std::holds_alternative<Decoded>(input);
  }

  std::shared_ptr<ImageHeader> read_header(const Input& input,
                                           const DecodeOptions& options) const override {
    const auto& [pixels, orientation, converted] = std::get<Decoded>(input);
    if (options.declines_alpha && !converted && pixels.shape.channels % 2 == 0) {
      throw Declined("alpha");
    }
    if (options.alpha == Alpha::add && !converted) throw Declined("mode=\"RGBA\"");
    auto header = std::make_shared<Header>();
    header->origin = {pixels.shape, orientation};
    header->compressed = false;
    header->pixels = pixels;
    return header;
  }

  RowSource& decode(const ImageHeader& header, const Part& part,
                    Stopwatch& /*stopwatch*/) override {
    rows_.open(static_cast<const Header&>(header).pixels, part.frame, part.region, part.channels);
    return rows_;
  }

 private:
  struct Header : ImageHeader {
    Pixels pixels;
  };

  ArrayRows rows_;
};

}  // namespace headrace::HEADRACE_ISA
