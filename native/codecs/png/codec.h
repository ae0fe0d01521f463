#pragma once

#include "codecs/codec.h"
#include "codecs/cursor.h"
#include "codecs/png/colours.h"
#include "codecs/png/scanlines.h"
#include "codecs/png/survey.h"

namespace headrace::HEADRACE_ISA {

class PngCodec final : public Codec, private RowSource {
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
    uint8_t* stream = stream_.reserve(header.data_size + Flow::kInputSlack);
    png::copy_data(header, stream);
    std::fill_n(stream + header.data_size, Flow::kInputSlack, 0);
    stopwatch.lap(Stage::parse);
    const auto open = [&](Rect region) {
      scanlines_.open(header, {stream, header.data_size}, region, stopwatch);
      colours_.open(header, region.width);
    };
    if (Survey survey(header); survey.is_open()) {
      open({0, 0, header.size.height, header.size.width});
      for (int y = 0; y < header.size.height && survey.is_open(); ++y)
        survey.add(scanlines_.row(y), colours_);
      survey.finish();
    }
    open(part.region);
    return *this;
  }

 private:
  Row row(int y) override { return colours_.channels(scanlines_.row(y)); }

  Scratch<uint8_t> stream_;
  Scanlines scanlines_;
  PngColours colours_;
};

}  // namespace headrace::HEADRACE_ISA
