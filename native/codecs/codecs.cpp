#include "codecs/codec.h"
#include "codecs/instances/codec.h"
#include "codecs/jpeg/codec.h"
#include "codecs/png/codec.h"
#include "codecs/raw/codec.h"
#include "codecs/yuv/codec.h"

namespace headrace::HEADRACE_ISA {

// They are asked in this order. Pillow comes after the last.
Codecs make_codecs() {
  Codecs codecs;
  codecs.push_back(std::make_unique<JpegCodec>());
  codecs.push_back(std::make_unique<PngCodec>());
  codecs.push_back(std::make_unique<RawCodec>());
  codecs.push_back(std::make_unique<InstanceCodec>());
  codecs.push_back(std::make_unique<YuvCodec>());
  return codecs;
}

}  // namespace headrace::HEADRACE_ISA
