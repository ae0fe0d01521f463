#pragma once

#include "core/image.h"
#include "io/file.h"

namespace headrace {

// Tells which of this process's pages are mapped in. Asking costs much less than populating
// them again, and unlike mincore it works for other users' files.
class PageMap {
 public:
  PageMap();

  // `pages` must start at a page boundary. False too if the kernel won't say.
  bool all_present(Bytes pages) const;

 private:
  File file_;
};

}  // namespace headrace
