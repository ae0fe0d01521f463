#pragma once

#include <algorithm>
#include <new>
#include <stdexcept>
#include <utility>

#include "backends/backend.h"

namespace headrace {

// Renders the finished images.
class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(Allocate allocate) : allocate_(std::move(allocate)) {}

  void reserve(const Stacks& stacks, size_t most_bytes) override {
    if (stacks.bytes() > most_bytes) throw std::bad_alloc();
    buffer_ = stacks.bytes() > borrowed_.size() ? allocate_(stacks.bytes()) : nullptr;
    images_ = {buffer_ ? buffer_->data() : borrowed_.data(), stacks.bytes()};
  }

  void write(const Scene& scene, const Stacks& stacks, size_t slot, Workspace& workspace,
             Stopwatch& stopwatch) override {
    workspace.render(scene, {stacks, images_.data(), slot}, stopwatch);
  }

  void borrow(std::span<uint8_t> memory) override {
    if (images_.size() > memory.size()) throw std::logic_error("too little memory");
    std::ranges::copy(images_, memory.begin());
    images_ = memory.first(images_.size());
    buffer_.reset();
    borrowed_ = memory;
  }

  size_t size() const override { return images_.size(); }
  Bytes images() const { return images_; }
  const std::shared_ptr<Memory>& buffer() const { return buffer_; }

 private:
  Allocate allocate_;
  std::shared_ptr<Memory> buffer_;
  std::span<uint8_t> borrowed_;
  std::span<uint8_t> images_;
};

}  // namespace headrace
