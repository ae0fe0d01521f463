#pragma once

#include <new>
#include <stdexcept>
#include <string>

namespace headrace {

// One sample can't be delivered. The message is for the user, and Python adds the sample's name.
struct SampleFailure : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// A codec can't promise Pillow's pixels for this file, so Pillow decodes it. The message is a short
// reason, which `stats()` counts.
struct Declined : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// The same for one of the sample's masks or further images.
struct FieldDeclined : Declined {
  explicit FieldDeclined(size_t number) : Declined("field"), field(number) {}
  size_t field;
};

// Python sees a MemoryError with this message.
class BatchTooLarge : public std::bad_alloc {
 public:
  explicit BatchTooLarge(const std::string& message) : message_(message) {}
  const char* what() const noexcept override { return message_.what(); }

 private:
  std::runtime_error message_;  // unlike a string, it is copied without throwing
};

}  // namespace headrace
