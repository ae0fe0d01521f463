// The values of one binary column of Arrow or Parquet files.
//
// A part that can't be read where it lies has an unpacked copy in the cache. Every checksum in it
// is a masked CRC:
//
//     | values, each with a checksum | each row's offset and size, as int64 | checksum | trailer |
//
// Rows may share a value. Only unpacking tells where they lie, so a copy's table is read when the
// copy is first used. A row without bytes may name a file that has them.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "containers/sample_index.h"

namespace headrace {

class ValueIndex final : public SampleIndex {
 public:
  // `extras` are other binary columns of the same rows.
  ValueIndex(bool may_be_empty, std::vector<std::shared_ptr<const SampleIndex>> extras)
      : may_be_empty_(may_be_empty), extras_(std::move(extras)) {}
  // For a cached copy, only the count of `ranges` is used. `named` is null, or names each row's
  // file.
  void add(Container file, std::span<const Range> ranges, std::shared_ptr<const FileIndex> named);

  size_t size() const override { return ranges_.size(); }
  void prepare(size_t number, int descriptor) const override;
  Extent extent(size_t number) const override;
  Input unpack(size_t number, Bytes bytes, Features& features) const override;
  std::optional<Extra> extra(size_t number, size_t which) const override {
    return which < extras_.size() ? std::optional(Extra{extras_[which].get(), number})
                                  : std::nullopt;
  }

 private:
  // Whether a row of a part whose ranges are known is read from the file that it names.
  bool lies_elsewhere(size_t number, Groups::Member row) const;

  bool may_be_empty_;
  std::vector<std::shared_ptr<const SampleIndex>> extras_;
  std::vector<Container> files_;
  std::vector<std::shared_ptr<const FileIndex>> named_;
  Groups groups_;
  // Threads that fill these in at the same time write the same values, atomically.
  mutable std::vector<Range> ranges_;
  mutable std::vector<uint8_t> known_;  // for each file
};

}  // namespace headrace
