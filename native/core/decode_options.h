#pragma once

#include <cstdint>
#include <vector>

namespace headrace {

// What becomes of an image's alpha channel. `add` also makes grey into RGB.
enum class Alpha : uint8_t { drop, keep, add };

// The stored values that become the floats 0 and 1.
struct ValueRange {
  float low = 0;
  float high = 1;
};

// Decode's arguments, as the codecs need them.
struct DecodeOptions {
  bool exif = true;
  bool draft = false;
  bool scales_levels = false;  // `range` is for 8-bit values too, which only Python scales
  // Only Python knows what becomes of an array's second or fourth channel, which may be alpha.
  bool declines_alpha = false;
  Alpha alpha = Alpha::drop;
  std::vector<uint8_t> background;   // under the alpha that is dropped: none, a level or a colour
  std::vector<uint8_t> deep_levels;  // the level that `range` gives each 16-bit value, if it is set
  bool is_mask = false;              // the stored values are wanted, not colours
  bool clips_deep_grey = false;      // as Pillow's conversion does, so only Pillow decodes it
  bool only_grey_or_rgb = false;     // Python refuses an image that Pillow opens in another mode
  bool as_floats = false;
  ValueRange float_range{};
};

}  // namespace headrace
