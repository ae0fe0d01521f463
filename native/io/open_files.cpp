#include "io/open_files.h"

#include <sys/resource.h>

#include <algorithm>
#include <atomic>

namespace headrace {
namespace {

constexpr rlim_t kMostKept = 16384;

std::atomic<size_t> kept_in_process = 0;

}  // namespace

size_t OpenFiles::share_of_limit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return std::min(limit.rlim_cur / 4, kMostKept);
}

std::shared_ptr<const File> OpenFiles::find(const std::string& path) {
  const std::scoped_lock lock(mutex_);
  const auto found = files_.find(path);
  return found == files_.end() ? nullptr : found->second;
}

void OpenFiles::offer(const std::string& path, const std::shared_ptr<const File>& file) {
  const std::scoped_lock lock(mutex_);
  if (kept_in_process < most_ && files_.try_emplace(path, file).second) {
    ++kept_in_process;
  }
}

void OpenFiles::forget(const std::string& path) {
  const std::scoped_lock lock(mutex_);
  kept_in_process -= files_.erase(path);
}

void OpenFiles::close() {
  const std::scoped_lock lock(mutex_);
  most_ = 0;
  kept_in_process -= files_.size();
  files_.clear();
}

}  // namespace headrace
