#include "io/listing.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <thread>
#include <utility>

namespace headrace {
namespace {

// Listing waits for the file server far more than it computes.
constexpr size_t kMostThreads = 16;

struct Folder {
  std::string path;
  const Folder* parent = nullptr;
  std::pair<dev_t, ino_t> identity;
  std::string names;  // sorted, each with a NUL after it
  size_t count = 0;
  std::vector<std::string> subfolders;
  std::string other_file;
};

bool is_data(std::string_view name) {
  return !name.starts_with('.') && name != "__MACOSX" && name != "lost+found";
}

// A link or an entry of unknown type that is named like an image is taken to be one: reading it
// will tell. Only the others cost a stat call, which is a round trip to a file server.
int kind_of(int folder, const dirent& entry, bool named_like_image) {
  if (entry.d_type != DT_LNK && entry.d_type != DT_UNKNOWN) return entry.d_type;
  if (named_like_image && std::string_view(entry.d_name).find('.') != std::string_view::npos)
    return DT_REG;
  struct stat status{};
  if (fstatat(folder, entry.d_name, &status, 0) != 0) return DT_REG;
  return static_cast<int>(IFTODT(status.st_mode));
}

void sort_names(Folder& folder) {
  std::vector<std::string_view> names;
  names.reserve(folder.count);
  for (size_t at = 0; at < folder.names.size(); at += names.back().size() + 1) {
    names.emplace_back(&folder.names[at]);
  }
  std::ranges::sort(names);
  std::string sorted;
  sorted.reserve(folder.names.size());
  for (const std::string_view name : names) sorted.append(name).push_back('\0');
  folder.names = std::move(sorted);
}

void read_folder(Folder& folder, const std::vector<std::string>& extensions,
                 const std::atomic<bool>& stopped) {
  const auto close = [](DIR* open) { closedir(open); };
  const std::unique_ptr<DIR, decltype(close)> stream(opendir(folder.path.c_str()), close);
  const int descriptor = stream ? dirfd(stream.get()) : -1;
  struct stat status{};
  if (descriptor < 0 || fstat(descriptor, &status) != 0) throw ListingFailure(errno, folder.path);
  folder.identity = {status.st_dev, status.st_ino};
  for (const Folder* above = folder.parent; above != nullptr; above = above->parent) {
    if (above->identity == folder.identity) return;  // a link back up
  }
  while (!stopped) {
    errno = 0;
    const dirent* entry = readdir(stream.get());
    if (entry == nullptr && errno != 0) throw ListingFailure(errno, folder.path);
    if (entry == nullptr) break;
    const std::string_view name = entry->d_name;
    if (!is_data(name)) continue;
    const bool wanted = has_extension(name, extensions);
    const int kind = kind_of(descriptor, *entry, wanted);
    if (kind == DT_DIR) {
      folder.subfolders.emplace_back(name);
    } else if (kind == DT_REG && wanted) {
      folder.names.append(name).push_back('\0');
      ++folder.count;
    } else if (folder.other_file.empty()) {
      folder.other_file = name;
    }
  }
  sort_names(folder);
}

class TreeReader {
 public:
  explicit TreeReader(const std::vector<std::string>& extensions) : extensions_(extensions) {}
  TreeReader(const TreeReader&) = delete;
  TreeReader& operator=(const TreeReader&) = delete;
  ~TreeReader() {
    {
      const std::scoped_lock lock(mutex_);
      stopped_ = true;
    }
    found_.notify_all();
    for (std::thread& thread : threads_) thread.join();
  }

  std::deque<Folder>& read(const std::string& root, const std::function<void()>& poll) {
    std::unique_lock lock(mutex_);
    folders_.emplace_back().path = root;
    while (done_ < folders_.size() && !failure_) {
      while (threads_.size() < std::min(folders_.size(), kMostThreads)) {
        threads_.emplace_back([this] { work(); });
      }
      if (progress_.wait_for(lock, std::chrono::milliseconds(100)) == std::cv_status::timeout) {
        lock.unlock();
        poll();
        lock.lock();
      }
    }
    if (failure_) std::rethrow_exception(failure_);
    return folders_;
  }

 private:
  void work() {
    std::unique_lock lock(mutex_);
    while (true) {
      found_.wait(lock, [&] { return stopped_ || started_ < folders_.size(); });
      if (stopped_) return;
      Folder& folder = folders_[started_++];
      lock.unlock();
      try {
        read_folder(folder, extensions_, stopped_);
        lock.lock();
        for (const std::string& name : folder.subfolders) {
          Folder& below = folders_.emplace_back();
          below.path = folder.path + name + '/';
          below.parent = &folder;
          found_.notify_one();
        }
      } catch (const std::exception&) {
        if (!lock.owns_lock()) lock.lock();
        failure_ = std::current_exception();
      }
      ++done_;
      if (done_ == folders_.size() || failure_ || threads_.size() < kMostThreads)
        progress_.notify_one();
    }
  }

  const std::vector<std::string>& extensions_;
  std::mutex mutex_;
  std::condition_variable found_;
  std::condition_variable progress_;
  std::deque<Folder> folders_;
  size_t started_ = 0;
  size_t done_ = 0;
  std::atomic<bool> stopped_ = false;
  std::exception_ptr failure_;
  std::vector<std::thread> threads_;
};

}  // namespace

bool has_extension(std::string_view name, const std::vector<std::string>& extensions) {
  const auto same_letter = [](char a, char lower) {
    return (a >= 'A' && a <= 'Z' ? a + 32 : a) == lower;
  };
  return std::ranges::any_of(extensions, [&](std::string_view extension) {
    if (extension.empty()) return name.find('.') == std::string_view::npos;
    return name.size() > extension.size() &&
           std::ranges::equal(name.substr(name.size() - extension.size()), extension, same_letter);
  });
}

Listing list_tree(const std::string& root, const std::vector<std::string>& extensions,
                  const std::function<void()>& poll) {
  TreeReader reader(extensions);
  std::vector<Folder*> folders;
  size_t count = 0;
  size_t bytes = 0;
  for (Folder& folder : reader.read(root, poll)) {
    folders.push_back(&folder);
    count += folder.count;
    bytes += folder.names.size() - folder.count;
  }
  // By class, then by the path without its final slash.
  std::ranges::sort(folders, {}, [&](const Folder* folder) {
    const std::string_view path = std::string_view(folder->path).substr(root.size());
    return std::pair(path.substr(0, path.find('/')), path.substr(0, path.rfind('/')));
  });

  Listing listing;
  FileList& files = listing.files;
  files.names.reserve(bytes);
  files.name_ends.reserve(count);
  files.folder_of.reserve(count);
  for (Folder* folder : folders) {
    files.folders.push_back(folder->path);
    const std::string names = std::move(folder->names);
    for (size_t at = 0; at < names.size(); at = names.find('\0', at) + 1) {
      files.add(files.folders.size() - 1, &names[at]);
    }
    if (listing.other_file.empty() && !folder->other_file.empty()) {
      listing.other_file = folder->path + folder->other_file;
    }
  }
  return listing;
}

}  // namespace headrace
