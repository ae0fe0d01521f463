#include "io/mappings.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <utility>

namespace headrace {
namespace {

constexpr uint64_t kPageTableSpan = uint64_t{2} << 20;

std::atomic<uint64_t> charged_in_process = 0;

}  // namespace

Pages pages_for(const Extent& extent) {
  const bool large = extent.range && extent.range->size >= 2 * kPageTableSpan;
  // Where pages are larger, a huge one is 32 or 512 MiB.
  return large && extent.stays_in_memory && getpagesize() == 4096 ? Pages::huge : Pages::small;
}

std::shared_ptr<const Mapping> Mappings::whole(const File& file, const struct stat& status,
                                               Pages pages) {
  const uint64_t size = status.st_size;
  const std::pair key(status.st_dev, status.st_ino);
  const std::scoped_lock lock(mutex_);
  if (const auto found = files_.find(key); found != files_.end()) {
    const Mapping& kept = *found->second;
    return kept.bytes().size() == size && !kept.damaged() ? found->second : nullptr;
  }
  const uint64_t charge = round_up(size, kPageTableSpan);
  if (closed_ || charged_in_process + charge > kMostBytes) return nullptr;
  auto mapped = Mapping::open(file.descriptor(), 0, size, pages);
  if (!mapped) return nullptr;
  if (!page_map_) page_map_.emplace(open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC));
  files_.emplace(key, mapped);
  charged_ += charge;
  charged_in_process += charge;
  return mapped;
}

// Asking the page map costs much less than populating the pages again, and unlike mincore it works
// for other users' files.
bool Mappings::present(Bytes pages) const {
  if (!page_map_) return false;
  const size_t page = getpagesize();
  const size_t first_page = reinterpret_cast<uintptr_t>(pages.data()) / page;
  const size_t count = divide_up(pages.size(), page);
  std::array<uint64_t, 512> entries;
  for (size_t done = 0; done < count; done += entries.size()) {
    const auto some = std::span(entries).first(std::min(entries.size(), count - done));
    const ssize_t got = pread(page_map_->descriptor(), some.data(), some.size_bytes(),
                              static_cast<off_t>((first_page + done) * 8));
    if (std::cmp_not_equal(got, some.size_bytes()) ||
        !std::ranges::all_of(some, [](uint64_t entry) { return entry >> 63 != 0; })) {
      return false;
    }
  }
  return true;
}

void Mappings::close() {
  const std::scoped_lock lock(mutex_);
  closed_ = true;
  charged_in_process -= std::exchange(charged_, 0);
  files_.clear();
}

}  // namespace headrace
