// Detects whether a file of many samples is still the one that its source opened.
#pragma once

#include <sys/stat.h>

#include <atomic>
#include <cstdint>
#include <string>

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
  Identity(std::string path, const Stamp& stamp);

  const std::string& path() const { return path_; }
  uint64_t size() const { return size_; }
  void accept(const Stamp& stamp);

  bool matches(const Stamp& stamp) const;
  bool matches(const struct stat& status) const;
  // These two also return false if the file's status can't be read.
  bool matches(int descriptor) const;
  bool matches_path() const;

 private:
  std::string path_;
  uint64_t size_;
  std::atomic<uint64_t> accepted_;  // a hash of the stamp, so that readers need no lock
};

}  // namespace headrace
