#include "engine/batch.h"

#include <algorithm>
#include <new>
#include <stdexcept>

namespace headrace {

void Batch::render(size_t slot, uint64_t position, const Input& input, Workspace& workspace,
                   Stopwatch& stopwatch) {
  const std::optional<Program>& program = recipe_->program;
  if (!program) throw std::logic_error("a plain reader renders nothing");
  // An image that has no place is decoded all the same, to tell a damaged file from an odd size.
  Memory aside;
  const auto place = [&](const Shape& shape) {
    const size_t bytes = shape.values() * program->output.value_bytes();
    uint8_t* images = memory_for(shape, bytes);
    slots_[slot].shape = shape;
    slots_[slot].placed = images != nullptr;
    if (images != nullptr) return images + slot * bytes;
    aside = Memory(bytes);
    return aside.data();
  };
  workspace.process(*program, input, {recipe_->seed, epoch_, position}, std::ref(place), stopwatch);
}

uint8_t* Batch::memory_for(const Shape& shape, size_t image_bytes) {
  const std::scoped_lock lock(placing_);
  if (!shape_) {
    try {
      if (image_bytes > SIZE_MAX / slots_.size()) throw std::bad_alloc();
      buffer_ = pool_->take(image_bytes * slots_.size());
    } catch (const std::bad_alloc&) {
      if (shapes_confirmed_) throw;
      return nullptr;  // a damaged header may claim any size
    }
    shape_ = shape;
    image_bytes_ = image_bytes;
  }
  return shape == shape_ ? buffer_->data() : nullptr;
}

bool Batch::needs_second_try() {
  const auto& shape = slots_.front().shape;
  if (!shape || std::ranges::all_of(slots_, &Slot::placed) ||
      !std::ranges::all_of(slots_, [&](const Slot& slot) { return slot.shape == shape; })) {
    return false;
  }
  shape_.reset();
  shapes_confirmed_ = true;
  return true;
}

}  // namespace headrace
