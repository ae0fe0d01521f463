// Samples in memory that somebody else owns, such as an array or a memory-mapped Arrow column.
#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "containers/sample_index.h"
#include "core/errors.h"

namespace headrace {

// Files' bytes. A row without bytes may name a file that has them.
class BytesIndex final : public SampleIndex {
 public:
  // `named` is null, or has a path for each row.
  BytesIndex(std::vector<Bytes> values, std::shared_ptr<const void> owner,
             std::shared_ptr<const FileIndex> named)
      : values_(std::move(values)), owner_(std::move(owner)), named_(std::move(named)) {}

  size_t size() const override { return values_.size(); }

  Extent extent(size_t number) const override {
    const bool is_named = named_ && !named_->files().name(number).empty();
    if (is_named && values_[number].empty()) return named_->extent(number);
    return Extent::in_memory(values_[number], owner_);
  }

  Input unpack(size_t, Bytes bytes, Features&) const override {
    if (bytes.empty()) throw SampleFailure("its image is null or empty");
    return bytes;
  }

 private:
  std::vector<Bytes> values_;
  std::shared_ptr<const void> owner_;
  std::shared_ptr<const FileIndex> named_;
};

// Images of one shape, each of which is a frame of `all`.
class ArrayIndex final : public SampleIndex {
 public:
  ArrayIndex(const Pixels& all, std::shared_ptr<const void> owner)
      : all_(all), owner_(std::move(owner)) {}

  size_t size() const override { return all_.shape.frame_count(); }
  Extent extent(size_t number) const override {
    return Extent::in_memory(image(number).span(), owner_);
  }
  Input unpack(size_t number, Bytes, Features&) const override { return Decoded{image(number)}; }

 private:
  Pixels image(size_t number) const {
    Pixels one = all_;
    one.data += static_cast<ptrdiff_t>(number) * all_.frame_stride;
    one.shape.frames = 0;
    return one;
  }

  Pixels all_;
  std::shared_ptr<const void> owner_;
};

}  // namespace headrace
