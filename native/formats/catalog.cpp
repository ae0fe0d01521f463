#include "formats/catalog.h"

#include <algorithm>
#include <utility>

namespace headrace {

Groups::Member Groups::find(size_t number) const {
  const auto start = std::ranges::upper_bound(starts_, number) - 1;
  return {static_cast<size_t>(start - starts_.begin()), number - *start};
}

JoinedCatalog::JoinedCatalog(std::vector<std::shared_ptr<const Catalog>> parts)
    : parts_(std::move(parts)) {
  for (const auto& part : parts_) groups_.add(part->size());
}

Place JoinedCatalog::place(size_t number) const {
  const auto [part, within] = groups_.find(number);
  return parts_[part]->place(within);
}

Input JoinedCatalog::unpack(size_t number, Bytes bytes, Features& features) const {
  const auto [part, within] = groups_.find(number);
  return parts_[part]->unpack(within, bytes, features);
}

}  // namespace headrace
