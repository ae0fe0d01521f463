#include "io/page_map.h"

#include <fcntl.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <array>
#include <utility>

namespace headrace {
namespace {

// For PAGEMAP_SCAN(2const), which the headers that wheels are built with don't have.
struct ScanRequest {
  uint64_t size = sizeof(ScanRequest);
  uint64_t flags = 0;
  uint64_t start = 0;
  uint64_t end = 0;
  uint64_t stopped_at = 0;
  uint64_t regions = 0;
  uint64_t most_regions = 0;
  uint64_t most_pages = 0;
  uint64_t inverted = 0;
  uint64_t required = 0;
  uint64_t any_of = 0;
  uint64_t reported = 0;
};
constexpr uint64_t kPresent = 1 << 3;

}  // namespace

PageMap::PageMap() : file_(open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC)) {}

bool PageMap::all_present(Bytes pages) const {
  const size_t page = getpagesize();
  const auto start = reinterpret_cast<uintptr_t>(pages.data());
  const size_t count = divide_up(pages.size(), page);
  const std::optional<bool> scanned = scan(start, start + count * page);
  return scanned ? *scanned : read_entries(start / page, count);
}

// Takes a quarter of the time of reading the entries, from Linux 6.7 on.
std::optional<bool> PageMap::scan(uint64_t start, uint64_t end) const {
  std::array<uint64_t, 3> first_absent{};
  ScanRequest request{.start = start,
                      .end = end,
                      .regions = reinterpret_cast<uintptr_t>(&first_absent),
                      .most_regions = 1,
                      .most_pages = 1,
                      .inverted = kPresent,
                      .required = kPresent};
  const int found = ioctl(file_.descriptor(), _IOWR('f', 16, ScanRequest), &request);
  return found < 0 ? std::nullopt : std::optional(found == 0);
}

bool PageMap::read_entries(size_t first_page, size_t count) const {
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
