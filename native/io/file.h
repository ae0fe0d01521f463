#pragma once

#include <sys/stat.h>
#include <unistd.h>

#include <cstdint>
#include <span>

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
[[noreturn]] void fail_to_read(int error_number);
struct stat file_status(int descriptor);
uint64_t file_size(int descriptor);
// Fills `bytes` unless the file ends first. Returns how many it read.
size_t read_at(int descriptor, std::span<uint8_t> bytes, uint64_t offset);

}  // namespace headrace
