// The frames of a compressed video, from the planes that FFmpeg has decoded.
#pragma once

#include "codecs/codec.h"
#include "codecs/yuv/rows.h"
#include "core/video.h"

namespace headrace::HEADRACE_ISA {

class YuvCodec final : public Codec {
 public:
  bool recognizes(const Input& input) const override {
    return std::holds_alternative<const CompressedVideo*>(input);
  }

  std::shared_ptr<ImageHeader> read_header(const Input& input,
                                           const DecodeOptions& options) const override {
    auto header = std::make_shared<Header>();
    const CompressedVideo* video = header->video = std::get<const CompressedVideo*>(input);
    const int frames = static_cast<int>(video->timeline.times.size()) - 1;
    header->origin = {{frames, video->size, 3}, options.exif ? video->orientation : 1};
    header->compressed = false;
    header->timeline = &video->timeline;
    return header;
  }

  RowSource& decode(const ImageHeader& header, const Part& part,
                    Stopwatch& /*stopwatch*/) override {
    rows_.open(static_cast<const Header&>(header).video->frame, part.region);
    return rows_;
  }

 private:
  struct Header : ImageHeader {
    const CompressedVideo* video = nullptr;
  };

  YuvRows rows_;
};

}  // namespace headrace::HEADRACE_ISA
