// The arithmetic of a video's frame table. It is native because it is done for each clip, and
// NumPy's many small calls would hold the GIL for a fifth of Python's time.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "core/image.h"

namespace headrace {

// A track's packets, with times in its ticks, before any edit list.
struct Mp4Packets {
  std::vector<int64_t> times;
  std::vector<int64_t> keys;
  int64_t last_decoding_time = 0;
  size_t earliest = 0;  // the packets that are shown first and last
  size_t latest = 0;
};

// From the contents of these boxes. Nothing unless they are sound, and list `count` packets.
std::optional<Mp4Packets> read_mp4_packets(Bytes stts, std::optional<Bytes> ctts, Bytes stss,
                                           size_t count);

struct FrameOrder {
  std::vector<int64_t> packets;  // for each frame, the one that gives it
  std::vector<int64_t> starts;   // for each frame, the last packet from which it can be decoded
  std::vector<int64_t> early;    // the packets that are decoded or shown before the first keyframe
};

// `keys` and `hidden` are rising numbers of packets. Nothing if two
// packets have one time, the keyframes are out of order or missing, or no frame is shown.
std::optional<FrameOrder> order_frames(std::span<const int64_t> times,
                                       std::span<const int64_t> keys,
                                       std::span<const int64_t> hidden);

}  // namespace headrace
