// One batch in the making. Threads fill its slots in any order.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <shared_mutex>
#include <span>
#include <string>
#include <vector>

#include "backends/workspace.h"
#include "containers/sample_index.h"
#include "core/memory.h"
#include "engine/buffer_pool.h"
#include "plan/program.h"

namespace headrace {

// What a loader does with each sample.
struct Recipe {
  std::optional<Program> program;  // none for a plain reader
  bool starts_in_python = false;   // a Map comes before the program
  uint64_t seed = 0;
  bool packs = false;   // samples are packed for the GPU to render
  bool ragged = false;  // each sample has its own shapes and memory
};

class Batch {
 public:
  // Only the thread that holds a slot's task may touch the slot.
  struct Slot {
    std::optional<Stacks> stacks;  // if all samples were like this one; in a ragged batch, its own
    std::shared_ptr<Memory> own;
    bool placed = false;
    bool doubted = false;          // by the GPU, so the CPU decodes it
    const char* on_cpu = nullptr;  // why the GPU doesn't render it
    std::string failure;
    Features features;
    Input stored;  // for a plain reader: the image, and what keeps it alive
    std::shared_ptr<const void> owner;
  };

  Batch(std::shared_ptr<const Recipe> recipe, std::shared_ptr<BufferPool> pool,
        std::shared_ptr<const SizedPools> sized_pools, uint64_t epoch, size_t size);

  // Runs the recipe's program. Throws Declined, SampleFailure or std::bad_alloc.
  Origin render(size_t number, uint64_t position, const Input& input, Workspace& workspace,
                Stopwatch& stopwatch);

  // Call this before any slot is rendered.
  void limit_memory(size_t bytes) { most_bytes_ = bytes; }

  std::vector<Slot>& slots() { return slots_; }
  // The first image to arrive decides the shape. One of another shape is left out, and its slot
  // says so. Ask only when the batch is done.
  const std::optional<Stacks>& stacks() const { return stacks_; }
  // An image may decide the shape and then turn out to be bad. If the good ones agree on another
  // shape, this returns true, and all slots must be rendered again.
  bool needs_second_try();
  bool all_placed() const;
  Bytes images() const { return {images_, stacks_ ? stacks_->bytes() : 0}; }
  const std::shared_ptr<Memory>& buffer() const { return buffer_; }
  cuda::PackedBatch& packed_batch() { return packed_batch_; }

  // The images or the packed batch go into `memory`, such as pinned pages, as far as they fit. What
  // the batch already holds moves there, and then no task may be under way.
  void borrow(std::span<uint8_t> memory);
  size_t room_needed() const { return recipe_->packs ? packed_batch_.size() : images().size(); }
  // Waits for those who are writing there. Later tasks fail.
  void end_loan();

 private:
  friend class Engine;

  // Whether an image of this shape goes with the others.
  bool admit(const Stacks& stacks, const Scene& scene);
  void check_ragged_size(size_t own_bytes);
  [[noreturn]] void refuse(size_t bytes) const;
  void find_memory(size_t size);

  std::shared_ptr<const Recipe> recipe_;
  std::shared_ptr<BufferPool> pool_;
  std::shared_ptr<const SizedPools> sized_pools_;
  uint64_t epoch_;
  std::vector<Slot> slots_;
  size_t unfinished_ = 0;  // this and the next are guarded by the engine's mutex
  bool cancelled_ = false;

  std::mutex placing_;
  std::optional<Stacks> stacks_;
  bool shapes_confirmed_ = false;
  size_t most_bytes_ = SIZE_MAX;
  std::optional<Stacks> too_large_;  // as the last image asked, for which there was no memory
  // In a ragged batch, the samples so far. None of them fits if all the others are like it.
  size_t large_samples_ = 0;
  size_t large_bytes_ = 0;
  bool has_small_sample_ = false;
  uint8_t* images_ = nullptr;
  std::shared_ptr<Memory> buffer_;
  cuda::PackedBatch packed_batch_;

  std::shared_mutex writing_;
  std::span<uint8_t> borrowed_;
  bool loan_ended_ = false;
};

}  // namespace headrace
