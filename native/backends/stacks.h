// Where some samples' pictures lie in one block of memory: a stack for each view.
#pragma once

#include <cstdint>
#include <new>
#include <vector>

#include "backends/scene.h"

namespace headrace {

class Stacks {
 public:
  struct Stack {
    Shape shape;
    size_t picture_bytes;
    size_t offset;

    bool operator==(const Stack&) const = default;
  };

  // For `count` samples like this one. Throws std::bad_alloc for a size that no machine has.
  Stacks(const Scene& scene, size_t count) {
    constexpr size_t kCacheLine = 64;
    constexpr double kMostBytes = 0x1p56;
    stacks_.reserve(scene.pictures.size());
    for (const auto& [geometry, shape, format] : scene.pictures) {
      const size_t offset = round_up(bytes_, kCacheLine);
      const double pictures = static_cast<double>(count) * shape.frame_count();
      if (pictures * static_cast<double>(shape.frame_values()) > kMostBytes ||
          static_cast<double>(offset) > kMostBytes) {
        throw std::bad_alloc();
      }
      stacks_.push_back({shape, shape.values() * format->value_bytes(), offset});
      bytes_ = offset + count * stacks_.back().picture_bytes;
    }
  }

  size_t bytes() const { return bytes_; }
  const std::vector<Stack>& all() const { return stacks_; }
  size_t offset(size_t view, size_t sample) const {
    return stacks_[view].offset + sample * stacks_[view].picture_bytes;
  }
  bool operator==(const Stacks&) const = default;

 private:
  std::vector<Stack> stacks_;
  size_t bytes_ = 0;
};

// Where one sample's pictures go.
struct Destination {
  const Stacks& stacks;
  uint8_t* memory;
  size_t sample = 0;
  size_t first_view = 0;

  uint8_t* operator[](size_t view) const {
    return memory + stacks.offset(first_view + view, sample);
  }
};

}  // namespace headrace
