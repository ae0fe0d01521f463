#pragma once

#include "codecs/codec.h"
#include "codecs/cursor.h"
#include "codecs/png/colours.h"
#include "codecs/png/scanlines.h"
#include "codecs/png/survey.h"
#include "kernels/float_kernels.h"

namespace headrace::HEADRACE_ISA {

class PngCodec final : public Codec {
 public:
  bool recognizes(const Input& input) const override {
    const auto* file = std::get_if<Bytes>(&input);
    return file != nullptr && as_text(*file).starts_with(png::kSignature);
  }

  std::shared_ptr<ImageHeader> read_header(const Input& input,
                                           const DecodeOptions& options) const override {
    return std::make_shared<png::Header>(png::read_header(std::get<Bytes>(input), options));
  }

  RowSource& decode(const ImageHeader& image, const Part& part, Stopwatch& stopwatch) override {
    const auto& header = static_cast<const png::Header&>(image);
    const Bytes stream = joined_data(header, stopwatch);
    const auto open = [&](Rect region) {
      rows_.scanlines.open(header, stream, region, stopwatch);
      rows_.colours.open(header, region.width);
    };
    if (Survey survey(header); survey.is_open()) {
      open({0, 0, header.size.height, header.size.width});
      for (int y = 0; y < header.size.height && survey.is_open(); ++y)
        survey.add(rows_.scanlines.row(y), rows_.colours);
      survey.finish();
    }
    open(part.region);
    return rows_;
  }

  void decode_floats(const ImageHeader& image, const Part& part, const FloatImage& out,
                     Stopwatch& stopwatch) override {
    const auto& header = static_cast<const png::Header&>(image);
    if (header.depth < 16) return Codec::decode_floats(image, part, out, stopwatch);
    rows_.scanlines.open(header, joined_data(header, stopwatch), part.region, stopwatch);
    for (int y = 0; y < out.size.height; ++y)
      split_big_endian(rows_.scanlines.row(y), header.samples, out, y);
  }

 private:
  Bytes joined_data(const png::Header& header, Stopwatch& stopwatch) {
    uint8_t* stream = stream_.reserve(header.data_size + Flow::kInputSlack);
    png::copy_data(header, stream);
    std::fill_n(stream + header.data_size, Flow::kInputSlack, 0);
    stopwatch.lap(Stage::parse);
    return {stream, header.data_size};
  }

  struct Rows final : RowSource {
    Scanlines scanlines;
    PngColours colours;

    Row row(int y) override { return colours.channels(scanlines.row(y)); }
  };

  Scratch<uint8_t> stream_;
  Rows rows_;
};

}  // namespace headrace::HEADRACE_ISA
