#include "io/read_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "core/errors.h"

namespace headrace {
namespace {

constexpr off_t kLargestFile = off_t{4} << 30;

// Repeats a system call that a signal interrupted.
template <class Call>
auto checked(Call call) {
  while (true) {
    const auto result = call();
    if (result >= 0) return result;
    if (errno != EINTR) {
      throw SampleFailure("can't read the file: " + std::generic_category().message(errno));
    }
  }
}

class File {
 public:
  explicit File(const std::string& path)
      : descriptor_(checked([&] { return open(path.c_str(), O_RDONLY | O_CLOEXEC); })) {}
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File() { close(descriptor_); }

  int descriptor() const { return descriptor_; }

 private:
  int descriptor_;
};

}  // namespace

Memory read_file(const std::string& path) {
  const File file(path);
  struct stat status{};
  checked([&] { return fstat(file.descriptor(), &status); });
  if (status.st_size == 0) throw SampleFailure("the file is empty");
  if (status.st_size > kLargestFile) {
    throw SampleFailure("the file has " + std::to_string(status.st_size) +
                        " bytes, over the limit of 4 GiB");
  }
  Memory content(status.st_size);
  for (size_t done = 0; done < content.size();) {
    const size_t count = checked(
        [&] { return read(file.descriptor(), content.data() + done, content.size() - done); });
    if (count == 0) throw SampleFailure("the file shrank while it was read");
    done += count;
  }
  return content;
}

}  // namespace headrace
