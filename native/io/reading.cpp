#include "io/reading.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <string_view>
#include <utility>

#include "core/errors.h"
#include "core/video.h"

namespace headrace {
namespace {

constexpr uint64_t kLargestFile = uint64_t{4} << 30;
constexpr uint64_t kMapFrom = uint64_t{512} << 10;  // below this, a copy is cheaper
constexpr size_t kPopulateFrom = size_t{16} << 10;  // below this, the call costs too much

bool is_video(const File& file) {
  std::array<uint8_t, kVideoSignatureBytes> head{};
  read_at(file.descriptor(), head, 0);
  return !video_container(head).empty();
}

void check_trailer(const File& file, std::string_view path) {
  std::array<uint8_t, kTrailerBytes> trailer{};
  const uint64_t size = std::max<uint64_t>(file_size(file.descriptor()), trailer.size());
  read_at(file.descriptor(), trailer, size - trailer.size());
  if (!path.ends_with({reinterpret_cast<const char*>(trailer.data()), trailer.size()})) {
    throw SampleFailure("its unpacked copy in the cache is damaged");
  }
}

int64_t make(const Call& call) {
  int64_t result = 0;
  switch (call.kind) {
    case Call::Kind::open:
      result = open(static_cast<const char*>(call.address), O_RDONLY | O_CLOEXEC);
      break;
    case Call::Kind::read:
      result = pread(call.descriptor, call.address, call.size, static_cast<off_t>(call.offset));
      break;
    case Call::Kind::populate:
      result = madvise(call.address, call.size, kPopulateRead);
      break;
  }
  return result < 0 ? -errno : result;
}

}  // namespace

Reading::Reading(Extent extent, Storage& storage, std::shared_ptr<const File> file)
    : extent_(std::move(extent)), storage_(&storage), file_(std::move(file)) {
  if (!file_ && keeps_file_open()) file_ = storage.open_files.find(extent_.path);
}

std::optional<Call> Reading::next_call() {
  if (extent_.memory) return next_call_in_memory(*extent_.memory);
  if (extent_.range && extent_.range->size == 0 && !extent_.cached) return std::nullopt;
  if (!file_) return Call{Call::Kind::open, AT_FDCWD, extent_.path.data(), 0, 0};
  if (phase_ == Call::Kind::open) prepare();
  if (done_ == range_.size) {
    check_identity();
    return std::nullopt;
  }
  const size_t left = range_.size - done_;
  const size_t size =
      std::min(left, phase_ == Call::Kind::read ? storage_->largest_read : kLargestCall);
  return Call{phase_, file_->descriptor(), memory_ + done_, size, range_.offset + done_};
}

// The memory may be a mapped file's. Populating it lets the threads that read ahead wait for the
// disk, where a page fault would hold up a decoding thread.
std::optional<Call> Reading::next_call_in_memory(Bytes bytes) {
  if (phase_ == Call::Kind::populate || bytes.size() < kPopulateFrom) {
    content_ = {bytes, std::move(extent_.owner)};
    return std::nullopt;
  }
  phase_ = Call::Kind::populate;
  const size_t lead = reinterpret_cast<uintptr_t>(bytes.data()) % getpagesize();
  const size_t size = std::min(lead + bytes.size(), kLargestCall);
  return Call{phase_, -1, const_cast<uint8_t*>(bytes.data()) - lead, size, 0};
}

void Reading::advance(int64_t result) {
  if (result == -EINTR) return;
  // Before Linux 5.14, populating fails with EINVAL, and pages are read when they are touched.
  if (phase_ == Call::Kind::populate && (result == 0 || result == -EINVAL)) {
    done_ = std::min<uint64_t>(done_ + kLargestCall, range_.size);
    return;
  }
  if (result < 0) {
    forget_file();
    fail_to_read(result == -EFAULT ? EIO : static_cast<int>(-result));
  }
  if (phase_ == Call::Kind::open) {
    file_ = std::make_shared<const File>(result);
    if (keeps_file_open()) storage_->open_files.offer(extent_.path, file_);
    return;
  }
  if (result == 0) fail_as_short();
  done_ += result;
}

void Reading::abandon(int64_t result) const {
  if (phase_ == Call::Kind::open && result >= 0) close(static_cast<int>(result));
}

void Reading::finish() {
  while (const std::optional<Call> call = next_call()) advance(make(*call));
}

void Reading::prepare() {
  if (extent_.cached) check_trailer(*file_, extent_.path);
  range_ = extent_.range ? *extent_.range : Range{0, file_size(file_->descriptor())};
  if (!extent_.range && range_.size == 0) throw SampleFailure("the file is empty");
  const bool is_left = extent_.leaves_long_video && !extent_.range && !extent_.cached &&
                       range_.size > kLongVideo && is_video(*file_);
  if (is_left) range_.size = kVideoSignatureBytes;
  if (!extent_.range && range_.size > kLargestFile) {
    throw SampleFailure("the file has " + std::to_string(range_.size) +
                        " bytes, over the limit of 4 GiB");
  }
  if (extent_.raw && storage_->may_map && range_.size >= kMapFrom && map()) return;
  // The kernel copies fastest if source and destination have the same offset in a cache line.
  const size_t lead = range_.offset % 64;
  std::shared_ptr<Memory> memory = storage_->allocate(lead + range_.size);
  memory_ = memory->data() + lead;
  content_ = {{memory_, range_.size}, std::move(memory)};
  content_.is_signature = is_left;
  phase_ = Call::Kind::read;
}

bool Reading::map() {
  if (!catch_bus_errors()) return false;
  const struct stat status = file_status(file_->descriptor());
  if (extent_.identity != nullptr && !extent_.cached && !extent_.identity->matches(status)) {
    fail_as_changed();
  }
  if (std::cmp_less(status.st_size, range_.offset + range_.size)) fail_as_short();
  const uint64_t lead = range_.offset % getpagesize();
  const Range pages{range_.offset - lead, range_.size + lead};
  std::shared_ptr<const Mapping> mapped;
  if (keeps_file_open()) mapped = storage_->mappings.whole(*file_, status, pages_for(extent_));
  const uint64_t skipped = mapped ? pages.offset : 0;
  if (mapped && storage_->mappings.present(mapped->bytes().subspan(skipped, pages.size))) {
    done_ = pages.size;
  }
  if (!mapped) {
    mapped = Mapping::open(file_->descriptor(), pages.offset, pages.size, pages_for(extent_));
  }
  if (!mapped) return false;
  memory_ = const_cast<uint8_t*>(mapped->bytes().data()) + skipped;
  content_ = {{memory_ + lead, range_.size}, mapped, mapped.get(), file_};
  range_ = pages;
  phase_ = Call::Kind::populate;
  return true;
}

// A write changes the stamp before the bytes, so a check after the read misses none. Mapped bytes
// have yet to be read, so the code that reads them makes this check afterwards.
void Reading::check_identity() {
  const Identity* identity = extent_.identity;
  if (identity == nullptr || (content_.mapped_file && !extent_.cached)) return;
  if (!(extent_.cached ? identity->matches_path() : identity->matches(file_->descriptor()))) {
    fail_as_changed();
  }
}

void Reading::forget_file() {
  if (keeps_file_open()) storage_->open_files.forget(extent_.path);
}

void Reading::fail_as_changed() {
  forget_file();
  throw SampleFailure("the file has changed since the source was opened");
}

void Reading::fail_as_short() {
  forget_file();
  throw SampleFailure("the file has shrunk: it now ends before byte " +
                      std::to_string(range_.offset + range_.size));
}

}  // namespace headrace
