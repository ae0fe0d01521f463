#include "io/identity.h"

#include <functional>
#include <string_view>
#include <utility>

namespace headrace {
namespace {

uint64_t hash_of(const Stamp& stamp) {
  return std::hash<std::string_view>{}({reinterpret_cast<const char*>(&stamp), sizeof stamp});
}

int64_t nanoseconds(const timespec& time) {
  return static_cast<int64_t>(static_cast<uint64_t>(time.tv_sec) * 1'000'000'000 + time.tv_nsec);
}

}  // namespace

Identity::Identity(std::string path, const Stamp& stamp)
    : path_(std::move(path)), size_(stamp.size), accepted_(hash_of(stamp)) {}

void Identity::accept(const Stamp& stamp) { accepted_ = hash_of(stamp); }

bool Identity::matches(const Stamp& stamp) const { return accepted_ == hash_of(stamp); }

bool Identity::matches(const struct stat& status) const {
  return matches(Stamp{static_cast<uint64_t>(status.st_size), nanoseconds(status.st_mtim),
                       nanoseconds(status.st_ctim), status.st_ino});
}

bool Identity::matches(int descriptor) const {
  struct stat status{};
  return fstat(descriptor, &status) == 0 && matches(status);
}

bool Identity::matches_path() const {
  struct stat status{};
  return stat(path_.c_str(), &status) == 0 && matches(status);
}

}  // namespace headrace
