#pragma once

#include <sys/resource.h>

#include <algorithm>
#include <atomic>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>

#include "io/file.h"

namespace headrace {

// Keeps files of many samples open. All instances together take at most a quarter of the process's
// limit; further files are opened for each read. Nothing is evicted, because under a shuffle one
// file is as likely to come next as another.
class OpenFiles {
 public:
  OpenFiles() = default;
  OpenFiles(const OpenFiles&) = delete;
  OpenFiles& operator=(const OpenFiles&) = delete;
  ~OpenFiles() { close(); }

  std::shared_ptr<const File> find(const std::string& path) {
    const std::scoped_lock lock(mutex_);
    const auto found = files_.find(path);
    return found == files_.end() ? nullptr : found->second;
  }

  void offer(const std::string& path, const std::shared_ptr<const File>& file) {
    const std::scoped_lock lock(mutex_);
    if (kept_in_process_ < most_ && files_.try_emplace(path, file).second) ++kept_in_process_;
  }

  // The next read opens the path again.
  void forget(const std::string& path) {
    const std::scoped_lock lock(mutex_);
    kept_in_process_ -= files_.erase(path);
  }

  // Releases the files, and keeps none from now on.
  void close() {
    const std::scoped_lock lock(mutex_);
    most_ = 0;
    kept_in_process_ -= files_.size();
    files_.clear();
  }

 private:
  static constexpr rlim_t kMostKept = 16384;

  static size_t share_of_limit() {
    rlimit limit{};
    getrlimit(RLIMIT_NOFILE, &limit);
    return std::min(limit.rlim_cur / 4, kMostKept);
  }

  static inline std::atomic<size_t> kept_in_process_ = 0;
  std::mutex mutex_;
  size_t most_ = share_of_limit();
  std::unordered_map<std::string, std::shared_ptr<const File>> files_;
};

}  // namespace headrace
