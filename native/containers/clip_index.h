// Runs of consecutive frames in videos that are stored as raw (T, H, W, C) bytes.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "containers/sample_index.h"

namespace headrace {

// In our own unpacked copies, each frame is followed by its masked CRC. If a video's frames don't
// fit its shape, the copy has zeros for them, and inverted CRCs.
constexpr size_t kFrameCheckBytes = 4;

struct Video {
  size_t file = 0;
  uint64_t offset = 0;
  size_t clips = 0;
  Size size;
  int channels = 0;
  std::string fault;  // if not empty, each of its clips fails with this
};

class ClipIndex final : public SampleIndex {
 public:
  ClipIndex(std::vector<Container> files, std::vector<Video> videos, int length, uint64_t hop);

  size_t size() const override { return groups_.total(); }
  Extent extent(size_t number) const override;
  Input unpack(size_t number, Bytes bytes, Features& features) const override;

 private:
  Shape shape_of(const Video& video) const { return {length_, video.size, video.channels}; }
  size_t frame_stride(const Video& video) const {
    return shape_of(video).frame_values() + (files_[video.file].cached ? kFrameCheckBytes : 0);
  }

  std::vector<Container> files_;
  std::vector<Video> videos_;
  Groups groups_;
  int length_;
  uint64_t hop_;
  bool stays_in_memory_;
};

}  // namespace headrace
