// The members of a tar file, as WebDataset names them: POSIX, GNU and PAX forms.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "io/extent.h"

namespace headrace {

struct Member {
  std::string key;        // the path, up to the first dot of its last part
  std::string extension;  // after that dot, in lower case
  Range data;
};

// Skips folders, hidden files and names without an extension. Throws SampleFailure.
class TarReader {
 public:
  // Returns exactly these bytes, which stay valid until its next call.
  using Read = std::function<Bytes(Range)>;

  TarReader(Read read, uint64_t size) : read_(std::move(read)), size_(size) {}

  std::optional<Member> next();
  uint64_t offset() const { return offset_; }
  bool passed_end_mark() const { return passed_end_mark_; }

 private:
  struct Entry {
    char type;
    std::string name;
    Range data;
  };

  std::optional<Entry> next_entry(const std::string& long_name, std::optional<uint64_t> long_size);
  [[noreturn]] void fail(const std::string& cause) const;

  Read read_;
  uint64_t size_;
  uint64_t offset_ = 0;
  bool passed_end_mark_ = false;
  std::string last_name_;
};

// A sample is a run of members with one key. It starts where the one before ends.
struct TarSample {
  std::string key;
  uint64_t end = 0;
  uint32_t crc = 0;                  // masked, if asked for
  std::optional<std::string> value;  // of the member that was asked for
  size_t layout = 0;
  bool scattered = false;  // its key comes again elsewhere, as in a tar that was packed unsorted
};

// The samples that have the same members.
struct TarLayout {
  std::vector<std::string> extensions;  // sorted
  size_t samples = 0;
  size_t scattered = 0;
};

struct TarListing {
  std::vector<TarSample> samples;
  std::vector<TarLayout> layouts;
};

// Throws SampleFailure.
TarListing scan_tar(int descriptor, const std::string& extension, bool with_crcs);

}  // namespace headrace
