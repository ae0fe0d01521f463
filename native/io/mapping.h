// A mapped range of a file. The process survives if the file shrinks or its storage fails.
//
// Note [Bus errors]: touching a mapped page that the file no longer has, or that the storage can't
// deliver, raises SIGBUS. Our handler replaces the rest of that mapping with zeros and marks it as
// damaged. So the reader runs to its end, and must then ask damaged() before it trusts what it
// read. Any other SIGBUS goes to the handler that was there before ours. A handler that is
// installed later comes first until the next use of a mapping begins, since nothing announces it.
#pragma once

#include <cstdint>
#include <memory>

#include "core/image.h"

namespace headrace {

// Huge pages cost next to nothing to map, but the kernel then reads a file 4 MiB at a time.
enum class Pages : uint8_t { small, huge };

class Mapping {
 public:
  // `offset` must be page-aligned. Returns null, with errno set, if the system refuses.
  static std::shared_ptr<const Mapping> open(int descriptor, uint64_t offset, size_t size,
                                             Pages pages);

  Mapping(Bytes bytes, size_t slot) : bytes_(bytes), slot_(slot) {}
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping();

  Bytes bytes() const { return bytes_; }
  bool damaged() const;

 private:
  Bytes bytes_;
  size_t slot_;  // in the table that the handler searches
};

// Makes our SIGBUS handler the first, and returns whether it is. Call it before each use of a
// mapping: others, such as Python's faulthandler, may be installed later and end the process.
bool catch_bus_errors();

}  // namespace headrace
