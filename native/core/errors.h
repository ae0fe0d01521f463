#pragma once

#include <stdexcept>

namespace headrace {

// One sample can't be delivered. The message is for the user, and Python adds the sample's name.
struct SampleFailure : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Our JPEG decoder won't vouch for this file, so Pillow decides. The message is a short reason,
// which `stats()` counts.
struct Declined : std::runtime_error {
  using std::runtime_error::runtime_error;
};

}  // namespace headrace
