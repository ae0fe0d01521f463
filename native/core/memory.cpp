#include "core/memory.h"

#include <sys/mman.h>

#include <new>

namespace headrace {
namespace {

constexpr std::align_val_t kCacheLine{64};
constexpr size_t kMapFrom = size_t{1} << 20;
constexpr size_t kHugePage = size_t{2} << 20;  // Linux aligns mappings that are multiples of this

uint8_t* allocate(size_t size) {
  if (size < kMapFrom) return static_cast<uint8_t*>(operator new(size, kCacheLine));
  size = round_up(size, kHugePage);
  void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) throw std::bad_alloc();
#ifdef MADV_HUGEPAGE
  madvise(pages, size, MADV_HUGEPAGE);
#endif
  return static_cast<uint8_t*>(pages);
}

}  // namespace

Memory::Memory(size_t size) : data_(allocate(size), Release{size}) {}

void Memory::Release::operator()(uint8_t* data) const {
  if (size < kMapFrom) {
    operator delete(data, kCacheLine);
  } else {
    munmap(data, round_up(size, kHugePage));
  }
}

}  // namespace headrace
