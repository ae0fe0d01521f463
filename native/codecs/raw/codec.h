// Pixels that need no decoding: arrays, clips of raw frames, and what Pillow has decoded.
#pragma once

#include "codecs/codec.h"
#include "core/errors.h"
#include "kernels/channels.h"
#include "kernels/float_kernels.h"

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
    header->origin = {pixels.shape, orientation,
                      pixels.type != ValueType::uint8 || pixels.shape.channels > kMaxChannels};
    header->compressed = false;
    header->pixels = pixels;
    return header;
  }

  RowSource& decode(const ImageHeader& header, const Part& part,
                    Stopwatch& /*stopwatch*/) override {
    rows_.open(static_cast<const Header&>(header).pixels, part.frame, part.region, part.channels);
    return rows_;
  }

  void decode_floats(const ImageHeader& header, const Part& part, const FloatImage& out,
                     Stopwatch& /*stopwatch*/) override {
    read_floats(static_cast<const Header&>(header).pixels, part.frame, part.region, out);
  }

 private:
  struct Header : ImageHeader {
    Pixels pixels;
  };

  ArrayRows rows_;
};

}  // namespace headrace::HEADRACE_ISA
