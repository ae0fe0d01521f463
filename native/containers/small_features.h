// Examples without their images, which are small enough to keep once a download has been scanned.
#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "core/image.h"

namespace headrace {

struct SmallFeatures {
  std::vector<uint8_t> payloads;  // end to end
  std::vector<int64_t> ends;
  std::set<std::string> left_out;  // the keys that some payloads have lost

  // Adds an Example, less its features that hold over 1 KiB of bytes. Throws SampleFailure.
  void add(Bytes payload);
};

}  // namespace headrace
