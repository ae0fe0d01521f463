// Detects whether a file of many samples is still the one that its source opened.
#pragma once

#include <sys/stat.h>

#include <atomic>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <utility>

namespace headrace {

// Every write changes a stamp, and so do chmod and touch. Telling those apart is left to Python
// (see _io/data_file.py), which then accepts the new stamp.
struct Stamp {
  uint64_t size = 0;
  int64_t modified = 0;  // this and the next in nanoseconds
  int64_t changed = 0;
  uint64_t inode = 0;
};

class Identity {
 public:
  Identity(std::string path, const Stamp& stamp)
      : path_(std::move(path)), size_(stamp.size), accepted_(hash_of(stamp)) {}

  const std::string& path() const { return path_; }
  uint64_t size() const { return size_; }
  void accept(const Stamp& stamp) { accepted_ = hash_of(stamp); }

  bool matches(const Stamp& stamp) const { return accepted_ == hash_of(stamp); }
  bool matches(const struct stat& status) const {
    return matches(Stamp{static_cast<uint64_t>(status.st_size), nanoseconds(status.st_mtim),
                         nanoseconds(status.st_ctim), status.st_ino});
  }
  // These two also return false if the file's status can't be read.
  bool matches(int descriptor) const {
    struct stat status{};
    return fstat(descriptor, &status) == 0 && matches(status);
  }
  bool matches_path() const {
    struct stat status{};
    return stat(path_.c_str(), &status) == 0 && matches(status);
  }

 private:
  static uint64_t hash_of(const Stamp& stamp) {
    return std::hash<std::string_view>{}({reinterpret_cast<const char*>(&stamp), sizeof stamp});
  }
  static int64_t nanoseconds(const timespec& time) {
    return static_cast<int64_t>(static_cast<uint64_t>(time.tv_sec) * 1'000'000'000 + time.tv_nsec);
  }

  std::string path_;
  uint64_t size_;
  std::atomic<uint64_t> accepted_;  // a hash of the stamp, so that readers need no lock
};

}  // namespace headrace
