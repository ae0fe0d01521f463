// One batch in the making. Threads fill its slots in any order.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "core/memory.h"
#include "engine/buffer_pool.h"
#include "formats/catalog.h"
#include "plan/program.h"
#include "render/workspace.h"

namespace headrace {

// What a loader does with each sample.
struct Recipe {
  std::optional<Program> program;  // none for a plain reader
  bool starts_in_python = false;   // a Map comes before the program
  uint64_t seed = 0;
};

class Batch {
 public:
  // Only the thread that holds a slot's task may touch the slot.
  struct Slot {
    std::optional<Shape> shape;
    bool placed = false;
    std::string failure;
    Features features;
    Input stored;  // for a plain reader: the image, and what keeps it alive
    std::shared_ptr<const void> owner;
  };

  Batch(std::shared_ptr<const Recipe> recipe, std::shared_ptr<BufferPool> pool, uint64_t epoch,
        size_t size)
      : recipe_(std::move(recipe)), pool_(std::move(pool)), epoch_(epoch), slots_(size) {}

  // Runs the recipe's program. Throws Declined or SampleFailure.
  void render(size_t slot, uint64_t position, const Input& input, Workspace& workspace,
              Stopwatch& stopwatch);

  std::vector<Slot>& slots() { return slots_; }
  // The first image to arrive decides the shape. One of another shape is left out, and its slot
  // says so. Ask only when the batch is done.
  const std::optional<Shape>& shape() const { return shape_; }
  // An image may decide the shape and then turn out to be bad. If the good ones agree on another
  // shape, this returns true, and all slots must be rendered again.
  bool needs_second_try();
  Bytes images() const { return {buffer_->data(), image_bytes_ * slots_.size()}; }
  const std::shared_ptr<Memory>& buffer() const { return buffer_; }

 private:
  friend class Engine;

  // The batch's images, or null if one of this shape has no place among them.
  uint8_t* memory_for(const Shape& shape, size_t image_bytes);

  std::shared_ptr<const Recipe> recipe_;
  std::shared_ptr<BufferPool> pool_;
  uint64_t epoch_;
  std::vector<Slot> slots_;
  size_t unfinished_ = 0;  // this and the next are guarded by the engine's mutex
  bool cancelled_ = false;

  std::mutex placing_;
  std::optional<Shape> shape_;
  bool shapes_confirmed_ = false;
  size_t image_bytes_ = 0;
  std::shared_ptr<Memory> buffer_;
};

}  // namespace headrace
