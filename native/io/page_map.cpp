#include "io/page_map.h"

#include <fcntl.h>

#include <algorithm>
#include <array>
#include <utility>

namespace headrace {

PageMap::PageMap() : file_(open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC)) {}

bool PageMap::all_present(Bytes pages) const {
  const size_t page = getpagesize();
  const size_t first_page = reinterpret_cast<uintptr_t>(pages.data()) / page;
  const size_t count = divide_up(pages.size(), page);
  std::array<uint64_t, 512> entries;
  for (size_t done = 0; done < count; done += entries.size()) {
    const auto some = std::span(entries).first(std::min(entries.size(), count - done));
    const ssize_t got = pread(file_.descriptor(), some.data(), some.size_bytes(),
                              static_cast<off_t>((first_page + done) * 8));
    if (std::cmp_not_equal(got, some.size_bytes()) ||
        !std::ranges::all_of(some, [](uint64_t entry) { return entry >> 63 != 0; })) {
      return false;
    }
  }
  return true;
}

}  // namespace headrace
