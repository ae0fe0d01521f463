// One batch in the making. Threads fill its slots in any order.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <shared_mutex>
#include <span>
#include <string>
#include <vector>

#include "backends/backend.h"
#include "containers/sample_index.h"
#include "core/memory.h"
#include "core/sample.h"
#include "engine/field_stacks.h"
#include "plan/program.h"

namespace headrace {

// When Python sees each sample before the first program, if at all.
enum class Prepares : uint8_t { never, before_reading, after_reading };

// What a loader does with each sample.
struct Recipe {
  // Maps run between programs. The last writes into the batch. Empty if nothing is decoded.
  std::vector<Program> programs;
  Prepares prepares = Prepares::never;
  uint64_t seed = 0;
  bool ragged = false;              // each sample has its own shapes and memory
  bool leaves_long_videos = false;  // unread, since no user's code wants their bytes
};

class Batch {
 public:
  // Only the thread that holds a slot's task may touch the slot.
  struct Slot {
    std::optional<Stacks> stacks;  // if all samples were like this one; in a ragged batch, its own
    bool placed = false;
    std::string failure;
    Features features;
    SampleResult result;
    Size original_size;       // upright, as the first program gets it
    BucketCrop bucket_crop;   // of all programs so far
    std::vector<int> frames;  // that a step has picked
    Input stored;             // for a plain reader: the image, and what keeps it alive
    std::shared_ptr<const void> owner;
  };

  // `allocate` is for what belongs to single samples, and `allocate_stack` for further images.
  // `most_bytes` limits the images.
  Batch(std::shared_ptr<const Recipe> recipe, std::unique_ptr<Backend> backend, Allocate allocate,
        Allocate allocate_stack, uint64_t epoch, size_t size, size_t most_bytes);

  const Recipe& recipe() const { return *recipe_; }
  Backend& backend() const { return *backend_; }
  const Allocate& allocate() const { return allocate_; }
  SampleKey key(uint64_t position) const { return {recipe_->seed, epoch_, position, bucket_}; }
  // Call this before any task is submitted.
  void set_bucket(uint64_t bucket) { bucket_ = bucket; }
  std::vector<Slot>& slots() { return slots_; }
  FieldStacks& field_stacks() { return field_stacks_; }

  // Throws Declined, SampleFailure or std::bad_alloc.
  void write(size_t number, const Scene& scene, Workspace& workspace, Stopwatch& stopwatch);
  // Throws std::bad_alloc if the batch has no room even for this one sample.
  void check_room(const Scene& scene) const;
  // Waits for the threads that are writing, which may be into borrowed memory. Later writes fail.
  void stop_writing();
  // Later images get memory of their own, because some sample has turned out to have a list.
  void make_ragged() { made_ragged_ = true; }

  // The first image to arrive decides the shape. One of another shape is left out, and its slot
  // says so. Ask only when the batch is done.
  const std::optional<Stacks>& stacks() const { return stacks_; }
  // An image may decide the shape and then turn out to be bad. If the good ones agree on another
  // shape, this returns true, and all slots must be rendered again.
  bool needs_second_try();
  bool all_placed() const;

 private:
  friend class Engine;

  // Whether an image of this shape goes with the others.
  bool admit(const Stacks& stacks, const Scene& scene);
  void check_ragged_size(size_t own_bytes);
  [[noreturn]] void refuse(size_t bytes) const;

  std::shared_ptr<const Recipe> recipe_;
  std::unique_ptr<Backend> backend_;
  Allocate allocate_;
  uint64_t epoch_;
  uint64_t bucket_ = 0;
  size_t most_bytes_;
  std::vector<Slot> slots_;
  FieldStacks field_stacks_;
  size_t unfinished_ = 0;  // this and the next are guarded by the engine's mutex
  bool cancelled_ = false;

  std::mutex placing_;
  std::optional<Stacks> stacks_;
  bool shapes_confirmed_ = false;
  std::optional<Stacks> too_large_;  // the latest shape for which there was no memory
  // In a ragged batch: the samples so far that exceed their equal share of `most_bytes_`.
  size_t large_samples_ = 0;
  size_t large_bytes_ = 0;
  bool has_small_sample_ = false;

  std::atomic<bool> made_ragged_ = false;
  std::shared_mutex writing_;
  bool stopped_ = false;
};

}  // namespace headrace
