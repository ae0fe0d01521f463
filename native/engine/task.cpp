#include "engine/task.h"

#include <utility>

namespace headrace {

Reading Task::start_reading(Storage& storage) {
  if (extras_read_ == 0) batch->slots()[slot].features.clear();
  const auto extra = sample_index->extra(number, extras_read_);
  Extent extent = extra ? extra->index->extent(extra->number) : sample_index->extent(number);
  may_be_repaired_ = extra || extent.cached || extent.identity != nullptr;
  identity_ = extent.cached ? nullptr : extent.identity;
  return {std::move(extent), storage};
}

void Task::accept(Content read) {
  if (const auto extra = sample_index->extra(number, extras_read_++)) {
    Features& features = batch->slots()[slot].features;
    add_value(features, std::get<Bytes>(extra->index->unpack(extra->number, read.bytes, features)));
  } else {
    content = std::move(read);
    is_read = true;
  }
}

// Only Python can rebuild a copy in the cache, or tell a changed file from one bad sample in it.
void Task::fail(const SampleFailure& failure) {
  is_read = true;
  if (may_be_repaired_) return leave_to_python();
  batch->slots()[slot].failure = failure.what();
}

void Task::leave_to_python() {
  need = Need::fetch;
  has_image = false;
  content = {};
}

bool Task::mapping_is_stale() const {
  if (content.mapping == nullptr) return false;
  if (content.mapping->damaged()) return true;
  return identity_ != nullptr && !identity_->matches(content.mapped_file->descriptor());
}

}  // namespace headrace
