// One sample on its way through the engine.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "backends/video_clip.h"
#include "containers/sample_index.h"
#include "core/errors.h"
#include "core/sample.h"
#include "core/stopwatch.h"
#include "engine/batch.h"
#include "io/reading.h"

namespace headrace {

// What a task needs from Python's threads before the engine can go on with it.
enum class Need : uint8_t {
  nothing,
  fetch,    // its bytes: they are on a server or in a Python object, or our own read has failed
  prepare,  // the Maps before its next program, and the fields that follow the image
  decode,   // Pillow, or the opening of a video
  frames,   // those of its video that the plan has picked
};

struct Task {
  std::shared_ptr<Batch> batch;
  size_t slot = 0;
  uint64_t position = 0;
  std::shared_ptr<const SampleIndex> sample_index;  // null if Python fetches the sample
  size_t number = 0;

  Need need = Need::nothing;
  size_t program = 0;      // the number of the next one to run
  bool prepared = false;   // for that program
  bool is_read = false;    // its image and extra values; see also needs_reading()
  bool has_image = false;  // unpacked from the content, or given by Python
  Content content;
  size_t bytes_read = 0;  // of its image and masks, since the engine last counted them
  Sample sample;
  std::string long_video;                // the path of one of which only the signature was read
  std::shared_ptr<VideoClip> clip;       // if the image is a video that Python has opened
  std::string declined;                  // why a codec left the image to Pillow
  std::optional<size_t> declined_field;  // or it left this field, and not the image

  bool needs_reading() const { return !is_read || unread_field() < sample.fields.size(); }
  // A sample's masks are read first, then its extra values, then its image. These two throw
  // SampleFailure.
  Reading start_reading(Storage& storage);
  void accept(Content read);
  // Has the image read from a file, in place of any that the task has.
  void read_from(const std::string& path);
  // Records a failure to read or unpack the sample, or passes it to Python if that may repair it.
  void fail(const SampleFailure& failure);
  void leave_to_python();
  // Whether the content is mapped, and may have changed or gone while it was used.
  bool mapping_is_stale() const;

 private:
  size_t unread_field() const;

  size_t extras_read_ = 0;
  bool may_be_repaired_ = false;
  const Identity* identity_ = nullptr;  // of the user's own file, if the content comes from that
};

// Reads a task, and returns its wait for storage, without time lost to other threads on its core.
Clock::duration read(Task& task, Storage& storage, Stopwatch& stopwatch);

// Takes a task that has been read as far as native code can. It is done if it then needs nothing;
// a failure is left in its slot. Throws std::bad_alloc.
void process(Task& task, Workspace& workspace, Stopwatch& stopwatch);

// An upper bound on the time of a read from the page cache.
inline Clock::duration cached_read_time(size_t bytes) {
  return std::chrono::microseconds(20) + std::chrono::nanoseconds(bytes / 2);
}

}  // namespace headrace
