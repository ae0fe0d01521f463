#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>

#include "io/extent.h"
#include "io/file.h"
#include "io/mapping.h"

namespace headrace {

Pages pages_for(const Extent& extent);

// Keeps whole files mapped, because mapping a clip again costs half as much as resizing it. Their
// page tables are private memory, so all instances together keep at most kMostBytes of files.
class Mappings {
 public:
  static constexpr uint64_t kMostBytes = uint64_t{16} << 30;  // for 32 MiB of page tables

  Mappings() = default;
  Mappings(const Mappings&) = delete;
  Mappings& operator=(const Mappings&) = delete;
  ~Mappings() { close(); }

  // All bytes of the file, or null if there is no room for them.
  std::shared_ptr<const Mapping> whole(const File& file, const struct stat& status, Pages pages);
  // Whether these pages of a file from whole() are all still mapped in. False too if the kernel
  // won't say. `pages` must start at a page boundary.
  bool present(Bytes pages) const;
  // Releases the mappings, and keeps none from now on.
  void close();

 private:
  std::mutex mutex_;
  bool closed_ = false;
  uint64_t charged_ = 0;
  std::optional<File> page_map_;
  // By inode, because a path may come to mean another file.
  std::map<std::pair<dev_t, ino_t>, std::shared_ptr<const Mapping>> files_;
};

}  // namespace headrace
