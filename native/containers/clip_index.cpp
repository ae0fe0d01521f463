#include "containers/clip_index.h"

#include <unistd.h>

#include <utility>

#include "containers/crc32c.h"
#include "core/errors.h"
#include "core/unaligned.h"

namespace headrace {
namespace {

bool fit_in_half_of_memory(const std::vector<Container>& files) {
  uint64_t bytes = 0;
  const Identity* previous = nullptr;  // a file comes once for each of its record batches
  for (const Container& file : files) {
    if (file.cached || !file.identity) return false;
    if (file.identity.get() != previous) bytes += file.identity->size();
    previous = file.identity.get();
  }
  return std::cmp_less_equal(bytes, sysconf(_SC_PHYS_PAGES) / 2 * getpagesize());
}

}  // namespace

ClipIndex::ClipIndex(std::vector<Container> files, std::vector<Video> videos, int length,
                     uint64_t hop)
    : files_(std::move(files)),
      videos_(std::move(videos)),
      length_(length),
      hop_(hop),
      stays_in_memory_(fit_in_half_of_memory(files_)) {
  for (const Video& video : videos_) groups_.add(video.clips);
}

Extent ClipIndex::extent(size_t number) const {
  const auto [which, clip] = groups_.find(number);
  const Video& video = videos_[which];
  if (!video.fault.empty()) return {"", Range{}};
  const size_t stride = frame_stride(video);
  const Container& file = files_[video.file];
  const Range range{video.offset + clip * hop_ * stride, length_ * stride};
  return {file.path, range, true, file.cached, file.identity.get(), stays_in_memory_};
}

Input ClipIndex::unpack(size_t number, Bytes bytes, Features& /*features*/) const {
  const Video& video = videos_[groups_.find(number).group];
  if (!video.fault.empty()) throw SampleFailure(video.fault);
  const Shape shape = shape_of(video);
  const size_t stride = frame_stride(video);
  for (int n = 0; files_[video.file].cached && n < length_; ++n) {
    const Bytes frame = bytes.subspan(n * stride, shape.frame_values());
    const uint32_t crc = masked_crc(frame);
    const auto stored = read_as<uint32_t>(frame.data() + frame.size());
    if (stored == ~crc) throw SampleFailure("the frames are null, or don't fit the shape");
    if (stored != crc) throw SampleFailure("its unpacked copy in the cache is damaged");
  }
  const ptrdiff_t pixel = video.channels;
  return Decoded{
      {bytes.data(), shape, static_cast<ptrdiff_t>(stride), pixel * video.size.width, pixel, 1}};
}

}  // namespace headrace
