// The blocks that a region's pixels are made from.
#pragma once

#include <array>

#include "codecs/jpeg/header.h"
#include "core/image.h"

namespace headrace::jpeg {

struct Cover {
  std::array<Rect, kMaxComponents> blocks;
  Rect mcus;  // that hold them all
};

Cover find_cover(const Header& header, Rect region);

}  // namespace headrace::jpeg
