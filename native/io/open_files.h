#pragma once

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

  std::shared_ptr<const File> find(const std::string& path);
  void offer(const std::string& path, const std::shared_ptr<const File>& file);
  // The next read opens the path again.
  void forget(const std::string& path);
  // Releases the files, and keeps none from now on.
  void close();

 private:
  static size_t share_of_limit();

  std::mutex mutex_;
  size_t most_ = share_of_limit();
  std::unordered_map<std::string, std::shared_ptr<const File>> files_;
};

}  // namespace headrace
