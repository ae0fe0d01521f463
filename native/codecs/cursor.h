// Reads the big-endian fields of a header, and declines a file that ends too early.
#pragma once

#include <cstdint>
#include <string_view>

#include "core/errors.h"
#include "core/image.h"

namespace headrace {

inline void require(bool holds, const char* reason = "irregular header") {
  if (!holds) throw Declined(reason);
}

inline std::string_view as_text(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

class Cursor {
 public:
  explicit Cursor(Bytes bytes) : rest_(bytes) {}

  Bytes take(size_t count) {
    require(count <= rest_.size());
    const Bytes taken = rest_.first(count);
    rest_ = rest_.subspan(count);
    return taken;
  }
  uint8_t byte() { return take(1)[0]; }
  uint16_t word() {
    const Bytes two = take(2);
    return two[0] << 8 | two[1];
  }
  uint32_t double_word() {
    const uint32_t high = word();
    return high << 16 | word();
  }
  // Moves past `prefix` if it comes next.
  bool skip(std::string_view prefix) {
    if (!as_text(rest_).starts_with(prefix)) return false;
    take(prefix.size());
    return true;
  }
  Bytes rest() const { return rest_; }
  bool empty() const { return rest_.empty(); }

 private:
  Bytes rest_;
};

}  // namespace headrace
