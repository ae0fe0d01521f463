// Cuts the bytes that a Cassandra node sends into frames of its native protocol, version 4.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <stdexcept>
#include <utility>
#include <vector>

#include "core/memory.h"

namespace headrace::cql {

// The connection can't be used any more.
struct ProtocolError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct Frame {
  uint8_t flags = 0;
  int16_t stream = 0;
  uint8_t opcode = 0;
  Bytes body;
  std::shared_ptr<Memory> memory;  // which the body lies in
};

// Memory that many replies are received into, end to end. One system call then gets them all, and
// they need no allocation. Several connections may take turns with one slab.
struct Slab {
  std::shared_ptr<Memory> memory;
  std::span<uint8_t> unused;
};

class FrameReader {
 public:
  static constexpr size_t kLongestBody = size_t{256} << 20;  // the protocol's limit

  explicit FrameReader(Allocate allocate, size_t longest_body = kLongestBody)
      : allocate_(std::move(allocate)), longest_body_(longest_body) {}

  // Copies the next bytes. Throws ProtocolError.
  void feed(Bytes bytes);
  // Takes the next bytes, which are the first `count` unused ones of the slab. A body stays there,
  // unless it is larger than `largest_kept` or would not fit. Throws ProtocolError.
  void adopt(Slab& slab, size_t count, size_t largest_kept);
  // The missing part of the current body, which a socket can fill without a copy. It is empty
  // between bodies.
  std::span<uint8_t> room() const { return room_; }
  void filled(size_t count);
  size_t latest_size() const { return latest_size_; }  // of the last body that has begun
  // The frames that have been completed since the last call.
  std::vector<Frame> take() { return std::exchange(complete_, {}); }

 private:
  // Takes bytes from the front. Returns the body's size once the header is whole, and else 0.
  size_t read_header(Bytes& bytes);
  void start_body(std::shared_ptr<Memory> memory, std::span<uint8_t> body);
  void allocate_body(size_t size);
  // Takes bytes from the front, and copies them to the current body.
  void read_body(Bytes& bytes);

  Allocate allocate_;
  size_t longest_body_;
  std::array<uint8_t, 9> header_{};
  size_t header_size_ = 0;
  size_t latest_size_ = 0;
  Frame current_;
  std::span<uint8_t> room_;
  std::vector<Frame> complete_;
};

}  // namespace headrace::cql
