#pragma once

#include <string>

#include "core/memory.h"

namespace headrace {

// Throws SampleFailure if the file is missing, unreadable, empty or over 4 GiB.
Memory read_file(const std::string& path);

}  // namespace headrace
