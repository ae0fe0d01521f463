// Tries any bytes as what a Cassandra node sends. Beside what the sanitizers notice, the frames
// must be the same however the bytes arrive, and all parts of a reply must lie in its frame.
#pragma once

#include <algorithm>
#include <array>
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

// The frames before any error.
inline std::vector<Frame> frames_fed(Bytes bytes) {
  FrameReader reader(new_memory, kLongestTriedBody);
  try {
    reader.feed(bytes);
  } catch (const ProtocolError&) {
    return reader.take();
  }
  return reader.take();
}

// The same, as from two sockets that share small slabs. Each piece first fills the current body.
inline std::array<std::vector<Frame>, 2> frames_received(Bytes bytes) {
  const size_t piece_size = 1 + bytes.size() % 331;
  const size_t slab_size = 16 + bytes.size() % 509;
  std::array readers = {FrameReader(new_memory, kLongestTriedBody),
                        FrameReader(new_memory, kLongestTriedBody)};
  std::array rests = {bytes, bytes};
  Slab slab;
  for (size_t turn = 0; !rests[0].empty() || !rests[1].empty(); turn ^= 1) {
    if (slab.unused.empty()) {
      slab.memory = new_memory(slab_size);
      slab.unused = {slab.memory->data(), slab_size};
    }
    FrameReader& reader = readers[turn];
    Bytes& rest = rests[turn];
    const size_t room = reader.room().size();
    const size_t count = std::min({piece_size, rest.size(), room + slab.unused.size()});
    const size_t in_room = std::min(count, room);
    std::ranges::copy(rest.first(in_room), reader.room().begin());
    std::ranges::copy(rest.subspan(in_room, count - in_room), slab.unused.begin());
    rest = rest.subspan(count);
    try {
      reader.filled(in_room);
      reader.adopt(slab, count - in_room, slab_size / 2);
    } catch (const ProtocolError&) {
      rest = {};
    }
  }
  return {readers[0].take(), readers[1].take()};
}

inline void try_replies(Bytes bytes) {
  const std::vector<Frame> frames = frames_fed(bytes);
  const auto same = [](const Frame& a, const Frame& b) {
    return a.flags == b.flags && a.stream == b.stream && a.opcode == b.opcode &&
           std::ranges::equal(a.body, b.body);
  };
  for (const auto& own : frames_received(bytes)) expect(std::ranges::equal(frames, own, same));
  std::ranges::for_each(frames, try_reply);
  // Also without regard to the header's length, which the fuzzer would seldom keep right.
  if (bytes.size() >= 9) try_reply({bytes[1], 0, bytes[4], bytes.subspan(9), nullptr});
}

}  // namespace headrace::cql
