#pragma once

#include <optional>

#include "core/image.h"
#include "io/file.h"

namespace headrace {

// Tells which of this process's pages are mapped in. Asking costs a tenth or less of what
// populating them again does, and unlike mincore it works for other users' files.
class PageMap {
 public:
  PageMap();

  // `pages` must start at a page boundary. False too if the kernel won't say.
  bool all_present(Bytes pages) const;

 private:
  std::optional<bool> scan(uint64_t start, uint64_t end) const;
  bool read_entries(size_t first_page, size_t count) const;

  File file_;
};

}  // namespace headrace
