#include "engine/batch.h"

#include <algorithm>
#include <new>
#include <stdexcept>
#include <string>
#include <variant>

#include "core/errors.h"

namespace headrace {
namespace {

// A JPEG is planned from its header, which may be damaged and claim any size.
bool may_have_claimed_its_size(const Scene& scene) {
  const auto is_enlarged = [&](const Picture& picture) {
    return picture.shape.size.area() > scene.origin.shape.size.area();
  };
  return std::holds_alternative<jpeg::Header>(scene.image) &&
         std::ranges::none_of(scene.pictures, is_enlarged);
}

std::string gigabytes(size_t bytes) {
  const size_t tenths = bytes / 100'000'000;
  return std::to_string(tenths / 10) + "." + std::to_string(tenths % 10) + " GB";
}

}  // namespace

Batch::Batch(std::shared_ptr<const Recipe> recipe, std::shared_ptr<BufferPool> pool,
             std::shared_ptr<const SizedPools> sized_pools, uint64_t epoch, size_t size)
    : recipe_(std::move(recipe)),
      pool_(std::move(pool)),
      sized_pools_(std::move(sized_pools)),
      epoch_(epoch),
      slots_(size),
      packed_batch_(recipe_->packs ? size : 0) {}

Origin Batch::render(size_t number, uint64_t position, const Input& input, Workspace& workspace,
                     Stopwatch& stopwatch) {
  const std::optional<Program>& program = recipe_->program;
  if (!program) throw std::logic_error("a plain reader renders nothing");
  const std::shared_lock lock(writing_);
  if (loan_ended_) throw SampleFailure("its batch was given up");
  if (recipe_->packs) packed_batch_[number] = {};
  const Scene scene = plan_scene(*program, input, {recipe_->seed, epoch_, position});
  Slot& slot = slots_[number];
  const Stacks& stacks = slot.stacks.emplace(scene, recipe_->ragged ? 1 : slots_.size());
  slot.placed = recipe_->ragged || admit(stacks, scene);
  if (recipe_->ragged) {
    check_ragged_size(stacks.bytes());
    slot.own = sized_pools_->take(stacks.bytes());
    workspace.render(scene, {stacks, slot.own->data()}, stopwatch);
  } else if (!slot.placed) {
    // It is decoded all the same, to tell a damaged file from an odd size.
    const Stacks alone(scene, 1);
    workspace.render(scene, {alone, Memory(alone.bytes()).data()}, stopwatch);
  } else if (recipe_->packs) {
    slot.on_cpu = workspace.pack(scene, slot.doubted, packed_batch_, number, stopwatch);
  } else {
    workspace.render(scene, {stacks, images_, number}, stopwatch);
  }
  return scene.origin;
}

bool Batch::admit(const Stacks& stacks, const Scene& scene) {
  const std::scoped_lock lock(placing_);
  if (!stacks_) {
    try {
      if (stacks.bytes() > most_bytes_ && !recipe_->packs) throw std::bad_alloc();
      if (!recipe_->packs) find_memory(stacks.bytes());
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

// One giant among small images is fine, so this waits for several, or for few that are far too
// large.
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

void Batch::find_memory(size_t size) {
  buffer_ = size > borrowed_.size() ? pool_->take(size) : nullptr;
  images_ = buffer_ ? buffer_->data() : borrowed_.data();
}

void Batch::borrow(std::span<uint8_t> memory) {
  if (recipe_->packs) {
    packed_batch_.move_to(memory);
  } else if (stacks_) {
    if (images().size() > memory.size()) throw std::logic_error("too little memory");
    std::ranges::copy(images(), memory.begin());
    images_ = memory.data();
    buffer_.reset();
  }
  borrowed_ = memory;
}

void Batch::end_loan() {
  const std::scoped_lock lock(writing_);
  loan_ended_ = true;
}

bool Batch::all_placed() const { return std::ranges::all_of(slots_, &Slot::placed); }

bool Batch::needs_second_try() {
  const auto& stacks = slots_.front().stacks;
  if (!stacks || all_placed() ||
      !std::ranges::all_of(slots_, [&](const Slot& slot) { return slot.stacks == stacks; })) {
    return false;
  }
  stacks_.reset();
  packed_batch_.clear();
  shapes_confirmed_ = true;
  return true;
}

}  // namespace headrace
