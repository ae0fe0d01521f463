#include "engine/batch.h"

#include <algorithm>
#include <new>
#include <string>
#include <utility>

#include "core/errors.h"

namespace headrace {
namespace {

// A compressed image is planned from its header, which may be damaged and claim any size.
bool may_have_claimed_its_size(const Scene& scene) {
  const auto is_enlarged = [&](const Picture& picture) {
    return picture.shape.size.area() > scene.header->origin.shape.size.area();
  };
  return scene.header->compressed && std::ranges::none_of(scene.pictures, is_enlarged);
}

std::string gigabytes(size_t bytes) {
  const size_t tenths = bytes / 100'000'000;
  return std::to_string(tenths / 10) + "." + std::to_string(tenths % 10) + " GB";
}

}  // namespace

Batch::Batch(std::shared_ptr<const Recipe> recipe, std::unique_ptr<Backend> backend,
             Allocate allocate, Allocate allocate_stack, uint64_t epoch, size_t size,
             size_t most_bytes)
    : recipe_(std::move(recipe)),
      backend_(std::move(backend)),
      allocate_(std::move(allocate)),
      epoch_(epoch),
      most_bytes_(most_bytes),
      slots_(size),
      field_stacks_(std::move(allocate_stack), size, most_bytes) {}

void Batch::write(size_t number, const Scene& scene, Workspace& workspace, Stopwatch& stopwatch) {
  const std::shared_lock lock(writing_);
  if (stopped_) throw SampleFailure("its batch was given up");
  Slot& slot = slots_[number];
  const bool ragged = recipe_->ragged || made_ragged_;
  const Stacks& stacks = slot.stacks.emplace(scene, ragged ? 1 : slots_.size());
  slot.placed = ragged || admit(stacks, scene);
  if (ragged) {
    check_ragged_size(stacks.bytes());
    slot.result.image = workspace.render(scene, allocate_, stopwatch);
  } else if (slot.placed) {
    backend_->write(scene, stacks, number, workspace, stopwatch);
  } else {
    workspace.render(scene, new_memory, stopwatch);  // to tell a damaged file from an odd size
  }
}

void Batch::check_room(const Scene& scene) const {
  if (const size_t bytes = Stacks(scene, 1).bytes(); bytes > most_bytes_)
    refuse(bytes * slots_.size());
}

bool Batch::admit(const Stacks& stacks, const Scene& scene) {
  const std::scoped_lock lock(placing_);
  if (!stacks_) {
    try {
      backend_->reserve(stacks, most_bytes_);
    } catch (const std::bad_alloc&) {
      if (shapes_confirmed_ || too_large_ == stacks || !may_have_claimed_its_size(scene)) {
        refuse(stacks.bytes());
      }
      too_large_ = stacks;
      return false;
    }
    stacks_ = stacks;
  }
  return stacks == stacks_;
}

// Refuses a ragged batch that won't fit in memory. One giant among small images is fine, so it
// takes several oversized samples and no small one, or a few that are far too large.
void Batch::check_ragged_size(size_t own_bytes) {
  constexpr size_t kEnoughSamples = 8;
  const size_t share = most_bytes_ / slots_.size();
  const std::scoped_lock lock(placing_);
  has_small_sample_ |= own_bytes <= share;
  if (has_small_sample_) return;
  ++large_samples_;
  large_bytes_ += own_bytes;
  if (large_samples_ >= std::min<size_t>(2, slots_.size()) &&
      large_bytes_ / std::min(kEnoughSamples, slots_.size()) > share) {
    refuse(large_bytes_ / large_samples_ * slots_.size());
  }
}

void Batch::refuse(size_t bytes) const {
  throw BatchTooLarge("a batch of " + std::to_string(slots_.size()) + " samples takes " +
                      gigabytes(bytes) + ", which is more memory than there is for it");
}

void Batch::stop_writing() {
  const std::scoped_lock lock(writing_);
  stopped_ = true;
}

bool Batch::all_placed() const { return std::ranges::all_of(slots_, &Slot::placed); }

bool Batch::needs_second_try() {
  const auto& stacks = slots_.front().stacks;
  if (!stacks || all_placed() ||
      !std::ranges::all_of(slots_, [&](const Slot& slot) { return slot.stacks == stacks; })) {
    return false;
  }
  stacks_.reset();
  backend_->clear();
  shapes_confirmed_ = true;
  return true;
}

}  // namespace headrace
