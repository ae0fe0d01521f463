// Reads one sample as a series of system calls, which are made directly or through io_uring.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include "core/memory.h"
#include "io/extent.h"
#include "io/mappings.h"
#include "io/open_files.h"

namespace headrace {

constexpr size_t kLargestCall = size_t{1} << 30;

// What the reads of one loader share.
struct Storage {
  OpenFiles open_files;
  Mappings mappings;
  std::function<std::shared_ptr<Memory>(size_t)> allocate = [](size_t size) {
    return std::make_shared<Memory>(size);
  };
  // Mapped bytes save a copy, but must not reach the user: they vanish if the file shrinks.
  bool may_map = false;
  size_t largest_read = kLargestCall;  // a lower limit forces short reads
};

// A system call that may wait for storage.
struct Call {
  enum class Kind : uint8_t { open, read, populate };

  Kind kind;
  int descriptor;
  void* address;  // of the path, or of the bytes
  size_t size;
  uint64_t offset;
};

constexpr int kPopulateRead = 22;  // MADV_POPULATE_READ, which older headers lack

// next_call(), advance() and finish() throw SampleFailure.
class Reading {
 public:
  // `file`, if given, is read instead of the extent's path.
  Reading(Extent extent, Storage& storage, std::shared_ptr<const File> file = nullptr);

  // The call to make next, or nothing when all is read.
  std::optional<Call> next_call();
  // Takes that call's result, or its negated error number.
  void advance(int64_t result);
  // Takes a result that is no longer wanted, which may be a descriptor to close.
  void abandon(int64_t result) const;
  // Makes all the calls on this thread.
  void finish();
  Content take() { return std::move(content_); }

 private:
  bool keeps_file_open() const { return extent_.range && !extent_.cached; }
  std::optional<Call> next_call_in_memory(Bytes bytes);
  void prepare();
  bool map();
  void check_identity();
  // Drops the descriptor that is kept open, since its file may have been replaced.
  void forget_file();
  [[noreturn]] void fail_as_changed();
  [[noreturn]] void fail_as_short();

  Extent extent_;
  Storage* storage_;
  std::shared_ptr<const File> file_;
  Call::Kind phase_ = Call::Kind::open;
  Range range_;  // the part of the file that `memory_` holds
  uint8_t* memory_ = nullptr;
  uint64_t done_ = 0;
  Content content_;
};

}  // namespace headrace
