// A source as the engine sees it: where each sample lies, and what its bytes hold.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "core/image.h"
#include "io/extent.h"
#include "io/file_list.h"

namespace headrace {

// The values of one field that lies beside its image. It has none if it is missing.
using Values = std::variant<std::monostate, std::vector<std::string>, std::vector<float>,
                            std::vector<int64_t>>;
using Features = std::vector<Values>;

inline void add_value(Features& features, Bytes value) {
  features.emplace_back(std::in_place_index<1>, 1, std::string(value.begin(), value.end()));
}

class SampleIndex {
 public:
  // One of a sample's binary fields that lies apart from its image, as another column does.
  struct Extra {
    const SampleIndex* index;
    size_t number;
  };

  virtual ~SampleIndex() = default;
  virtual size_t size() const = 0;
  // Lets the index load what it needs from a cached copy, before Python reads a sample from it.
  virtual void prepare(size_t /*number*/, int /*descriptor*/) const {}
  virtual Extent extent(size_t number) const = 0;
  // Checks the bytes of a sample's extent, and returns the image in them. Throws SampleFailure.
  virtual Input unpack(size_t number, Bytes bytes, Features& features) const = 0;
  // A sample's extras become its features, in this order.
  virtual std::optional<Extra> extra(size_t /*number*/, size_t /*which*/) const { return {}; }
};

// A file that holds many samples.
struct Container {
  std::string path;
  bool cached = false;  // this and the next as in Extent
  std::shared_ptr<const Identity> identity = nullptr;

  Extent extent(Range range) const { return {path, range, false, cached, identity.get()}; }
};

// One image to a file.
class FileIndex final : public SampleIndex {
 public:
  explicit FileIndex(FileList files) : files_(std::move(files)) {}

  size_t size() const override { return files_.size(); }
  Extent extent(size_t number) const override { return {files_.path(number), std::nullopt}; }
  Input unpack(size_t, Bytes bytes, Features&) const override { return bytes; }
  const FileList& files() const { return files_; }

 private:
  FileList files_;
};

// Numbers items that come in consecutive groups, any of which may be empty.
class Groups {
 public:
  struct Member {
    size_t group;
    size_t within;
  };

  void add(size_t count) { starts_.push_back(total() + count); }
  size_t total() const { return starts_.back(); }
  size_t count(size_t group) const { return starts_[group + 1] - starts_[group]; }
  Member find(size_t number) const;

 private:
  std::vector<size_t> starts_ = {0};
};

// Samples that lie end to end in some files.
class SequentialIndex : public SampleIndex {
 public:
  // `ends` has the offset after each sample.
  void add(Container file, std::span<const int64_t> ends);

  size_t size() const override { return ends_.size(); }
  Extent extent(size_t number) const override;

 protected:
  const Container& container_of(size_t number) const { return files_[groups_.find(number).group]; }

 private:
  std::vector<Container> files_;
  Groups groups_;
  std::vector<uint64_t> ends_;
};

// The samples of each part in turn.
class JoinedIndex final : public SampleIndex {
 public:
  explicit JoinedIndex(std::vector<std::shared_ptr<const SampleIndex>> parts);

  size_t size() const override { return groups_.total(); }
  void prepare(size_t number, int descriptor) const override;
  Extent extent(size_t number) const override;
  Input unpack(size_t number, Bytes bytes, Features& features) const override;
  std::optional<Extra> extra(size_t number, size_t which) const override;

 private:
  std::vector<std::shared_ptr<const SampleIndex>> parts_;
  Groups groups_;
};

}  // namespace headrace
