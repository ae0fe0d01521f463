#pragma once

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <span>
#include <system_error>

#include "core/errors.h"

namespace headrace {

// Owns a descriptor.
class File {
 public:
  explicit File(int descriptor) : descriptor_(descriptor) {}
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File() { close(descriptor_); }

  int descriptor() const { return descriptor_; }

 private:
  int descriptor_;
};

// These throw SampleFailure.

[[noreturn]] inline void fail_to_read(int error_number) {
  throw SampleFailure("can't read the file: " + std::generic_category().message(error_number));
}

inline struct stat file_status(int descriptor) {
  struct stat status{};
  if (fstat(descriptor, &status) != 0) fail_to_read(errno);
  return status;
}

inline uint64_t file_size(int descriptor) { return file_status(descriptor).st_size; }

// Fills `bytes` unless the file ends first. Returns how many it read.
inline size_t read_at(int descriptor, std::span<uint8_t> bytes, uint64_t offset) {
  size_t done = 0;
  while (done < bytes.size()) {
    const ssize_t count =
        pread(descriptor, &bytes[done], bytes.size() - done, static_cast<off_t>(offset + done));
    if (count == 0) break;
    if (count > 0) done += count;
    if (count < 0 && errno != EINTR) fail_to_read(errno);
  }
  return done;
}

}  // namespace headrace
