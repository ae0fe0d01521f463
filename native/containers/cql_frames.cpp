#include "containers/cql_frames.h"

#include <algorithm>

#include "core/unaligned.h"

namespace headrace::cql {
namespace {

constexpr uint8_t kReplyOfVersion4 = 0x84;

}  // namespace

void FrameReader::feed(Bytes bytes) {
  while (!bytes.empty()) {
    const bool in_header = room_.empty();
    const std::span<uint8_t> target = in_header ? std::span(header_).subspan(header_size_) : room_;
    const size_t count = std::min(target.size(), bytes.size());
    std::ranges::copy(bytes.first(count), target.begin());
    bytes = bytes.subspan(count);
    if (!in_header) {
      filled(count);
      continue;
    }
    header_size_ += count;
    if (header_size_ == header_.size()) start_body();
  }
}

void FrameReader::filled(size_t count) {
  if (count == 0) return;
  room_ = room_.subspan(count);
  if (room_.empty()) complete_.push_back(std::move(current_));
}

void FrameReader::start_body() {
  header_size_ = 0;
  if (header_[0] != kReplyOfVersion4) throw ProtocolError("the reply is not in protocol version 4");
  const size_t size = __builtin_bswap32(read_as<uint32_t>(&header_[5]));
  if (size > longest_body_) throw ProtocolError("the reply is longer than the protocol allows");
  current_ = {header_[1], static_cast<int16_t>(header_[2] << 8 | header_[3]), header_[4], {}, {}};
  if (size == 0) {
    complete_.push_back(std::move(current_));
    return;
  }
  current_.memory = allocate_(size);
  room_ = {current_.memory->data(), size};
  current_.body = room_;
}

}  // namespace headrace::cql
