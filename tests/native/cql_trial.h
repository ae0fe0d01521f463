// Tries any bytes as what a Cassandra node sends. Beside what the sanitizers notice, the frames
// must be the same however the bytes arrive, and all parts of a reply must lie in its frame.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <vector>

#include "containers/cql_reply.h"

namespace headrace::cql {

// The fuzzer's inputs are shorter, and it would take a larger allocation for a fault.
constexpr size_t kLongestTriedBody = size_t{1} << 20;

inline void expect(bool condition) {
  if (!condition) std::abort();
}

inline void try_reply(const Frame& frame) {
  const auto lies_in_body = [&](Bytes part) {
    return part.empty() || (part.data() >= frame.body.data() &&
                            part.data() + part.size() <= frame.body.data() + frame.body.size());
  };
  Reply reply;
  try {
    reply = parse_reply(frame);
  } catch (const ProtocolError&) {
    return;
  }
  expect(lies_in_body(reply.text) && std::ranges::all_of(reply.types, lies_in_body));
  expect(reply.cells.empty() ||
         (reply.kind == ReplyKind::rows && reply.cells.size() == reply.types.size()));
  for (const std::optional<Bytes>& cell : reply.cells) expect(lies_in_body(cell.value_or(Bytes())));
}

// The frames before any error. As from a socket, each piece first fills the current body in place.
inline std::vector<Frame> frames_of(Bytes bytes, size_t piece_size) {
  FrameReader reader(new_memory, kLongestTriedBody);
  try {
    while (!bytes.empty()) {
      const Bytes piece = bytes.first(std::min(piece_size, bytes.size()));
      const size_t in_place = std::min(piece.size(), reader.room().size());
      std::ranges::copy(piece.first(in_place), reader.room().begin());
      reader.filled(in_place);
      reader.feed(piece.subspan(in_place));
      bytes = bytes.subspan(piece.size());
    }
  } catch (const ProtocolError&) {
    return reader.take();
  }
  return reader.take();
}

inline void try_replies(Bytes bytes) {
  const std::vector<Frame> frames = frames_of(bytes, bytes.size());
  const auto same = [](const Frame& a, const Frame& b) {
    return a.flags == b.flags && a.stream == b.stream && a.opcode == b.opcode &&
           std::ranges::equal(a.body, b.body);
  };
  expect(std::ranges::equal(frames, frames_of(bytes, 1 + bytes.size() % 61), same));
  std::ranges::for_each(frames, try_reply);
  // Also without regard to the header's length, which the fuzzer would seldom keep right.
  if (bytes.size() >= 9) try_reply({bytes[1], 0, bytes[4], bytes.subspan(9), nullptr});
}

}  // namespace headrace::cql
