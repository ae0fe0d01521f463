#include "io/mapping.h"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <mutex>
#include <tuple>
#include <utility>

namespace headrace {
namespace {

// A signal handler can take no lock, and a forked child must find none held, so these are atomics.
struct Slot {
  std::atomic<bool> taken;
  std::atomic<bool> damaged;
  std::atomic<uint8_t*> start;  // null unless `size` is valid
  std::atomic<size_t> size;
};

// Twice as many as the files that can stay mapped.
std::array<Slot, 16384> slots;
const size_t kPageBytes = getpagesize();

// Returns whether the address is in a mapping of ours, and can now be read.
bool replace_with_zeros(const void* address) {
  for (Slot& slot : slots) {
    uint8_t* start = slot.start;
    const size_t size = slot.size;
    const size_t at = reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(start);
    // Reading `start` again shows that the slot was not reused for another mapping in between.
    if (start == nullptr || at >= size || slot.start != start) continue;
    slot.damaged = true;  // first, since other threads see the zeros at once
    const size_t kept = at - at % kPageBytes;
    // Not mmap(), which allocators and sanitizers wrap in code that is unfit for a signal handler.
    return syscall(SYS_mmap, start + kept, size - kept, long{PROT_READ},
                   long{MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE}, -1L, 0L) != -1;
  }
  return false;
}

void forward_signal(const struct sigaction& previous, siginfo_t* info, void* context) {
  const bool was_sent = info->si_code <= 0;  // the kernel lets nobody ignore a real fault
  if (previous.sa_handler == SIG_IGN && was_sent) return;
  const bool has_handler = previous.sa_handler != SIG_DFL && previous.sa_handler != SIG_IGN;
  if (!has_handler || (previous.sa_flags & SA_RESETHAND) != 0)
    std::ignore = signal(SIGBUS, SIG_DFL);
  if (!has_handler) {
    std::ignore = raise(SIGBUS);
  } else if ((previous.sa_flags & SA_SIGINFO) != 0) {
    previous.sa_sigaction(SIGBUS, info, context);
  } else {
    previous.sa_handler(SIGBUS);
  }
}

// A handler installed after ours forwards signals to ours. If we then displaced it with the same
// function, signals would loop for ever. So each handler that we displace gets its own function.
constexpr size_t kMostDisplaced = 16;
std::array<struct sigaction, kMostDisplaced> displaced;

template <size_t kNumber>
void handle(int /*signal*/, siginfo_t* info, void* context) {
  const int error_number = errno;
  const bool mended = info->si_code == BUS_ADRERR && replace_with_zeros(info->si_addr);
  errno = error_number;
  if (!mended) forward_signal(displaced[kNumber], info, context);
}

constexpr auto kHandlers = []<size_t... kNumbers>(std::index_sequence<kNumbers...>) {
  return std::array{&handle<kNumbers>...};
}(std::make_index_sequence<kMostDisplaced>());

bool is_first(struct sigaction& current) {
  sigaction(SIGBUS, nullptr, &current);
  return std::ranges::find(kHandlers, current.sa_sigaction) != kHandlers.end();
}

}  // namespace

bool catch_bus_errors() {
  struct sigaction current{};
  if (is_first(current)) return true;
  static std::mutex mutex;
  static size_t used = 0;
  const std::scoped_lock lock(mutex);
  if (is_first(current)) return true;
  size_t number = 0;
  while (number < used && displaced[number].sa_handler != current.sa_handler) ++number;
  if (number == kMostDisplaced) return false;
  if (number == used) displaced[used++] = current;
  struct sigaction ours{};
  ours.sa_sigaction = kHandlers[number];
  ours.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART;
  return sigaction(SIGBUS, &ours, nullptr) == 0;
}

std::shared_ptr<const Mapping> Mapping::open(int descriptor, uint64_t offset, size_t size,
                                             Pages pages) {
  const auto take = [](Slot& slot) { return !slot.taken && !slot.taken.exchange(true); };
  const size_t number = std::ranges::find_if(slots, take) - slots.begin();
  if (number == slots.size()) {
    errno = ENOMEM;
    return nullptr;
  }
  Slot& slot = slots[number];
  void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, static_cast<off_t>(offset));
  if (start == MAP_FAILED) {
    slot.taken = false;
    return nullptr;
  }
  if (pages == Pages::huge) madvise(start, size, MADV_HUGEPAGE);
  slot.damaged = false;
  slot.size = size;
  slot.start = static_cast<uint8_t*>(start);
  return std::make_shared<const Mapping>(Bytes(slot.start.load(), size), number);
}

Mapping::~Mapping() {
  munmap(slots[slot_].start.exchange(nullptr), bytes_.size());
  slots[slot_].taken = false;
}

bool Mapping::damaged() const {
  // Unlike a plain load on ARM, this can't be reordered before the caller's reads of the bytes.
  bool expected = false;
  return !slots[slot_].damaged.compare_exchange_strong(expected, false);
}

}  // namespace headrace
