#include "containers/cql_frames.h"

#include <algorithm>

#include "core/unaligned.h"

namespace headrace::cql {
namespace {

constexpr uint8_t kReplyOfVersion4 = 0x84;

}  // namespace

void FrameReader::feed(Bytes bytes) {
  while (!bytes.empty()) {
    if (!room_.empty()) {
      read_body(bytes);
    } else if (const size_t size = read_header(bytes); size > 0) {
      allocate_body(size);
    }
  }
}

void FrameReader::adopt(Slab& slab, size_t count, size_t largest_kept) {
  Bytes bytes = slab.unused.first(count);
  const std::span<uint8_t> all = std::exchange(slab.unused, slab.unused.subspan(count));
  while (!bytes.empty()) {
    if (!room_.empty()) {
      read_body(bytes);
      continue;
    }
    const size_t size = read_header(bytes);
    if (size == 0) continue;
    const std::span<uint8_t> ahead = all.subspan(count - bytes.size());
    if (size > std::min(largest_kept, ahead.size())) {
      if (size <= largest_kept) slab.unused = {};  // the next ones would not fit either
      allocate_body(size);
      continue;
    }
    start_body(slab.memory, ahead.first(size));
    if (size > bytes.size()) slab.unused = ahead.subspan(size);
    const size_t present = std::min(size, bytes.size());
    bytes = bytes.subspan(present);
    filled(present);
  }
}

void FrameReader::filled(size_t count) {
  if (count == 0) return;
  room_ = room_.subspan(count);
  if (room_.empty()) complete_.push_back(std::move(current_));
}

size_t FrameReader::read_header(Bytes& bytes) {
  const size_t count = std::min(header_.size() - header_size_, bytes.size());
  std::ranges::copy(bytes.first(count), &header_[header_size_]);
  bytes = bytes.subspan(count);
  header_size_ = (header_size_ + count) % header_.size();
  if (header_size_ > 0) return 0;
  if (header_[0] != kReplyOfVersion4) throw ProtocolError("the reply is not in protocol version 4");
  const size_t size = __builtin_bswap32(read_as<uint32_t>(&header_[5]));
  if (size > longest_body_) throw ProtocolError("the reply is longer than the protocol allows");
  current_ = {header_[1], static_cast<int16_t>(header_[2] << 8 | header_[3]), header_[4], {}, {}};
  if (size == 0) complete_.push_back(std::move(current_));
  return size;
}

void FrameReader::start_body(std::shared_ptr<Memory> memory, std::span<uint8_t> body) {
  current_.memory = std::move(memory);
  current_.body = room_ = body;
  latest_size_ = body.size();
}

void FrameReader::allocate_body(size_t size) {
  const std::shared_ptr<Memory> memory = allocate_(size);
  start_body(memory, {memory->data(), size});
}

void FrameReader::read_body(Bytes& bytes) {
  const size_t count = std::min(room_.size(), bytes.size());
  std::ranges::copy(bytes.first(count), room_.begin());
  bytes = bytes.subspan(count);
  filled(count);
}

}  // namespace headrace::cql
