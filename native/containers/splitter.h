// Cuts a shard into its samples while its bytes go by, in pieces of any size.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "containers/tar.h"
#include "io/extent.h"

namespace headrace {

struct SplitSample {
  Content content;  // a copy, so that a sample that waits in a buffer keeps no whole piece alive
  uint64_t offset = 0;
  std::string key;  // in a tar file
};

class Splitter {
 public:
  // `offset` is where the first piece lies in the shard. A sample must start there.
  explicit Splitter(uint64_t offset) : start_(offset), piece_start_(offset) {}
  Splitter(const Splitter&) = delete;
  Splitter& operator=(const Splitter&) = delete;
  virtual ~Splitter() = default;

  // Adds the samples that the piece completes. An empty piece marks the shard's end. At damage it
  // throws SampleFailure, having added the samples before that, and must not be used again.
  void feed(Bytes piece, std::vector<SplitSample>& samples);
  // How many more samples were written than were found, since some had the key of the one before.
  virtual size_t repeats() const { return 0; }

 protected:
  struct End {
    uint64_t offset;
    std::string key;
  };

  // Bytes from `start()` to `size()`, which stay valid until the next call.
  Bytes read(Range range);
  uint64_t start() const { return start_; }
  uint64_t size() const { return piece_start_ + piece_.size(); }

 private:
  // The end of the next sample, if the bytes so far show it.
  virtual std::optional<End> next_end(bool is_last) = 0;
  void copy(Range range, uint8_t* to) const;

  uint64_t start_;  // of the next sample
  uint64_t piece_start_;
  Bytes piece_;
  std::vector<uint8_t> before_;  // the bytes that lead up to the piece, from `start_` or earlier
  std::vector<uint8_t> joined_;
};

class TarSplitter final : public Splitter {
 public:
  explicit TarSplitter(uint64_t offset);
  size_t repeats() const override { return repeats_; }

 private:
  std::optional<End> next_end(bool is_last) override;

  TarReader reader_;
  std::optional<End> current_;
  std::vector<std::string> extensions_;  // of the current sample
  size_t repeats_ = 0;
};

class RecordSplitter final : public Splitter {
 public:
  using Splitter::Splitter;

 private:
  std::optional<End> next_end(bool is_last) override;
};

}  // namespace headrace
