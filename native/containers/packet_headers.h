// What a video's packet shows without being decoded: that no other frame refers to it, or damage.
//
// FFmpeg's `skip_frame` would skip the same packets, but it also hides that one was damaged, and in
// HEVC it skips frames that a higher temporal layer needs.
#pragma once

#include <cstdint>
#include <string_view>

#include "core/image.h"

namespace headrace {

class PacketHeaders {
 public:
  // `codec` is FFmpeg's name, and `configuration` what it calls the extradata.
  PacketHeaders(std::string_view codec, Bytes configuration);

  bool is_disposable(Bytes packet) const;
  // Whether H.264's or HEVC's headers leave it open that decoding can start here.
  bool is_doubtful_start(Bytes packet) const;
  // Whether it has a run of zeros that no encoder writes, as from an unfinished download.
  bool has_hole(Bytes packet) const;

 private:
  enum class Syntax : uint8_t { other, h264, hevc, vp9, mpeg4 };
  // Extras are messages, delimiters and filler, which may be dropped with their slices.
  enum class Unit : uint8_t { other, extra, slice, unreferenced_slice };

  // Takes the next NAL unit from `rest`. It is empty, and `rest` too, if the packet is damaged.
  Bytes take_unit(Bytes& rest) const;
  Unit kind_of(Bytes unit) const;

  Syntax syntax_ = Syntax::other;
  size_t length_bytes_ = 0;
  int top_layer_ = 0;  // counted from 1, or 0 if unknown
};

}  // namespace headrace
