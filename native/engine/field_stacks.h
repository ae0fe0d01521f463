// A batch's further images, which are rendered side by side so that nobody has to copy them.
#pragma once

#include <algorithm>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "backends/workspace.h"

namespace headrace {

class FieldStacks {
 public:
  FieldStacks(Allocate allocate, size_t slots, size_t most_bytes)
      : allocate_(std::move(allocate)), slots_(slots), most_bytes_(most_bytes) {}

  // The first image of a field decides its shape. For one of another shape, this does nothing.
  std::optional<FieldResult> write(const std::string& name, size_t slot, const Scene& scene,
                                   Workspace& workspace, Stopwatch& stopwatch) {
    const Stacks stacks(scene, slots_);
    if (stacks.bytes() > most_bytes_) return std::nullopt;
    std::unique_lock lock(mutex_);
    if (!fields_.contains(name)) {
      fields_.emplace(name, Stack{stacks, allocate_(stacks.bytes()), std::vector<bool>(slots_)});
    }
    Stack& stack = fields_.at(name);
    if (stack.layout != stacks) return std::nullopt;
    stack.written[slot] = true;
    lock.unlock();
    const Destination out{stacks, stack.memory->data(), slot};
    workspace.render(scene, out, stopwatch);
    const auto& [shape, bytes, offset] = stacks.all().front();
    return FieldResult{shape, stack.memory, {out[0], bytes}, {}, {}};
  }

  void clear(size_t slot) {
    const std::scoped_lock lock(mutex_);
    for (auto& [name, stack] : fields_) stack.written[slot] = false;
  }

  // All slots' pixels, if they lie side by side. Ask only when the batch is done.
  std::optional<FieldResult> whole(const std::string& name) const {
    const auto found = fields_.find(name);
    if (found == fields_.end()) return std::nullopt;
    const auto& [layout, memory, written] = found->second;
    if (std::ranges::count(written, false) > 0) return std::nullopt;
    return FieldResult{
        layout.all().front().shape, memory, memory->bytes().first(layout.bytes()), {}, {}};
  }

 private:
  struct Stack {
    Stacks layout;
    std::shared_ptr<Memory> memory;
    std::vector<bool> written;
  };

  Allocate allocate_;
  size_t slots_;
  size_t most_bytes_;
  std::mutex mutex_;
  std::map<std::string, Stack> fields_;
};

}  // namespace headrace
