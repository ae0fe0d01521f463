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

  TarReader(Read read, uint64_t size, uint64_t offset = 0)
      : read_(std::move(read)), size_(size), offset_(offset) {}

  // For a file whose bytes are still arriving. Until `is_whole`, next() gives a member as soon as
  // its header is there, and gives nothing where it needs more bytes.
  void grow(uint64_t size, bool is_whole);
  std::optional<Member> next();
  uint64_t offset() const { return offset_; }
  bool passed_end_mark() const { return passed_end_mark_; }

 private:
  struct Entry {
    char type;
    std::string name;
    Range data;
  };

  std::optional<Entry> next_entry();
  void check_size(const Entry& entry) const;
  [[noreturn]] void fail(const std::string& cause) const;

  Read read_;
  uint64_t size_;
  uint64_t offset_;
  bool is_whole_ = true;
  bool passed_end_mark_ = false;
  std::string last_name_;
  std::string long_name_;  // these two are for the next entry
  std::optional<uint64_t> long_size_;
};

// Sorts one sample's extensions and drops those that repeat. Returns how many further samples were
// written under its key.
size_t count_repeats(std::vector<std::string>& extensions);
// These two throw SampleFailure.
void check_sample_size(const std::string& key, uint64_t size);
[[noreturn]] void fail_as_cut_off(const std::string* last_key);

// A sample is a run of members with one key. It starts where the one before ends.
struct TarSample {
  std::string key;
  uint64_t end = 0;
  uint32_t crc = 0;  // masked, if asked for
  size_t layout = 0;
  bool scattered = false;  // its key comes again elsewhere, as in a tar that was packed unsorted
};

// The samples that have the same members.
struct TarLayout {
  std::vector<std::string> extensions;  // sorted
  size_t samples = 0;
  size_t scattered = 0;
};

struct TarValue {
  size_t sample = 0;
  std::string extension;
  std::string data;
};

struct TarListing {
  std::vector<TarSample> samples;
  std::vector<TarLayout> layouts;
  std::vector<TarValue> values;  // of the members that were asked for
  size_t repeats = 0;            // see count_repeats
};

// Throws SampleFailure.
TarListing scan_tar(int descriptor, const std::function<bool(const Member&)>& wants_value,
                    bool with_crcs);

}  // namespace headrace
