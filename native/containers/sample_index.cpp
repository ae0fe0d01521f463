#include "containers/sample_index.h"

#include <algorithm>
#include <utility>

namespace headrace {

Groups::Member Groups::find(size_t number) const {
  const auto start = std::ranges::upper_bound(starts_, number) - 1;
  return {static_cast<size_t>(start - starts_.begin()), number - *start};
}

void SequentialIndex::add(Container file, std::span<const int64_t> ends) {
  files_.push_back(std::move(file));
  groups_.add(ends.size());
  ends_.insert(ends_.end(), ends.begin(), ends.end());
}

Extent SequentialIndex::extent(size_t number) const {
  const auto [file, within] = groups_.find(number);
  const uint64_t start = within == 0 ? 0 : ends_[number - 1];
  return files_[file].extent({start, ends_[number] - start});
}

JoinedIndex::JoinedIndex(std::vector<std::shared_ptr<const SampleIndex>> parts)
    : parts_(std::move(parts)) {
  for (const auto& part : parts_) groups_.add(part->size());
}

void JoinedIndex::prepare(size_t number, int descriptor) const {
  const auto [part, within] = groups_.find(number);
  parts_[part]->prepare(within, descriptor);
}

Extent JoinedIndex::extent(size_t number) const {
  const auto [part, within] = groups_.find(number);
  return parts_[part]->extent(within);
}

Input JoinedIndex::unpack(size_t number, Bytes bytes, Features& features) const {
  const auto [part, within] = groups_.find(number);
  return parts_[part]->unpack(within, bytes, features);
}

std::optional<SampleIndex::Extra> JoinedIndex::extra(size_t number, size_t which) const {
  const auto [part, within] = groups_.find(number);
  return parts_[part]->extra(within, which);
}

}  // namespace headrace
