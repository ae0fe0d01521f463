#include "io/ring.h"

#if __has_include(<linux/io_uring.h>)
#include <linux/io_uring.h>
#endif

#ifdef IORING_FEAT_EXT_ARG

#include <fcntl.h>
#include <linux/time_types.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <system_error>

namespace headrace {
namespace {

std::shared_ptr<void> map_shared(const File& ring, size_t size, off_t part) {
  void* start = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE,
                     ring.descriptor(), part);
  if (start == MAP_FAILED) throw std::system_error(errno, std::generic_category());
  return {start, [size](void* held) { munmap(held, size); }};
}

class KernelRing final : public Ring {
 public:
  KernelRing(int descriptor, const io_uring_params& layout)
      : file_(descriptor),
        layout_(layout),
        rings_(map_shared(file_,
                          std::max(layout.sq_off.array + layout.sq_entries * sizeof(uint32_t),
                                   layout.cq_off.cqes + layout.cq_entries * sizeof(io_uring_cqe)),
                          IORING_OFF_SQ_RING)),
        entries_(map_shared(file_, layout.sq_entries * sizeof(io_uring_sqe), IORING_OFF_SQES)) {
    for (uint32_t n = 0; n < layout.sq_entries; ++n) at<uint32_t>(layout.sq_off.array)[n] = n;
  }

  void queue(const Call& call, uint64_t tag) override {
    const uint32_t tail = counter(layout_.sq_off.tail).load(std::memory_order_relaxed);
    io_uring_sqe& entry = static_cast<io_uring_sqe*>(entries_.get())[tail % layout_.sq_entries];
    entry = {};
    entry.fd = call.descriptor;
    entry.addr = reinterpret_cast<uintptr_t>(call.address);
    entry.len = static_cast<uint32_t>(call.size);
    entry.user_data = tag;
    switch (call.kind) {
      case Call::Kind::open:
        entry.opcode = IORING_OP_OPENAT;
        entry.open_flags = O_RDONLY | O_CLOEXEC;
        break;
      case Call::Kind::read:
        entry.opcode = IORING_OP_READ;
        entry.off = call.offset;
        break;
      case Call::Kind::populate:
        entry.opcode = IORING_OP_MADVISE;
        entry.fadvise_advice = kPopulateRead;
        break;
    }
    counter(layout_.sq_off.tail).store(tail + 1, std::memory_order_release);
  }

  void submit() override {
    const uint32_t queued = counter(layout_.sq_off.tail) - counter(layout_.sq_off.head);
    if (queued > 0) enter(queued, 0, 0, nullptr);
  }

  void wait(std::chrono::nanoseconds timeout) override {
    const auto seconds = std::chrono::floor<std::chrono::seconds>(timeout);
    const __kernel_timespec time{seconds.count(), (timeout - seconds).count()};
    io_uring_getevents_arg argument{};
    argument.ts = reinterpret_cast<uintptr_t>(&time);
    enter(0, 1, IORING_ENTER_GETEVENTS | IORING_ENTER_EXT_ARG, &argument);
  }

  std::optional<Completion> take() override {
    const uint32_t head = counter(layout_.cq_off.head).load(std::memory_order_relaxed);
    if (head == counter(layout_.cq_off.tail).load(std::memory_order_acquire)) return std::nullopt;
    const io_uring_cqe& entry = at<io_uring_cqe>(layout_.cq_off.cqes)[head % layout_.cq_entries];
    const Completion completion{entry.user_data, entry.res};
    counter(layout_.cq_off.head).store(head + 1, std::memory_order_release);
    return completion;
  }

 private:
  template <class T>
  T* at(uint32_t offset) const {
    return reinterpret_cast<T*>(static_cast<char*>(rings_.get()) + offset);
  }
  std::atomic<uint32_t>& counter(uint32_t offset) const {
    return *at<std::atomic<uint32_t>>(offset);
  }

  // Calls that the kernel had no room for stay queued, for the next submit().
  void enter(uint32_t submitted, uint32_t awaited, uint32_t flags,
             const io_uring_getevents_arg* argument) const {
    if (syscall(SYS_io_uring_enter, file_.descriptor(), submitted, awaited, flags, argument,
                argument != nullptr ? sizeof *argument : 0) < 0 &&
        errno != EINTR && errno != ETIME && errno != EAGAIN && errno != EBUSY) {
      throw std::system_error(errno, std::generic_category(), "io_uring_enter");
    }
  }

  File file_;
  io_uring_params layout_;
  std::shared_ptr<void> rings_;
  std::shared_ptr<void> entries_;
};

}  // namespace

std::unique_ptr<Ring> Ring::open(unsigned depth) try {
  io_uring_params layout{};
  const auto descriptor = static_cast<int>(syscall(SYS_io_uring_setup, depth, &layout));
  if (descriptor < 0) return nullptr;
  auto ring = std::make_unique<KernelRing>(descriptor, layout);
  // A sandbox may allow the set-up and nothing else, and an old kernel fails this call too.
  ring->wait({});
  return ring;
} catch (const std::system_error&) {
  return nullptr;
}

}  // namespace headrace

#else

std::unique_ptr<headrace::Ring> headrace::Ring::open(unsigned) { return nullptr; }

#endif
