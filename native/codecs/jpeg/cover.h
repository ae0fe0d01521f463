// The blocks that a region's pixels are made from.
#pragma once

#include <array>

#include "codecs/jpeg/header.h"
#include "core/image.h"

namespace headrace::jpeg {

struct Cover {
  std::array<Rect, kMaxComponents> blocks;
  Rect mcus;  // the MCUs that hold all those blocks
};

Cover find_cover(const Header& header, Rect region);

}  // namespace headrace::jpeg
