// Parses a Cassandra node's replies to logging in, to PREPARE, and to reading or writing one row.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "containers/cql_frames.h"

namespace headrace::cql {

enum class ReplyKind : uint8_t {
  other,
  error,
  ready,  // with or without a login
  authenticate,
  challenge,
  prepared,
  rows,
  written
};

// All its bytes lie in the frame's body.
struct Reply {
  ReplyKind kind = ReplyKind::other;
  int32_t error_code = 0;
  // An error's message, an authenticator's name, a challenge, or a prepared statement's id.
  Bytes text;
  // The result's column types, each as the protocol writes it.
  std::vector<Bytes> types;
  // One for each column, or none if there is no row. A null has no value.
  std::vector<std::optional<Bytes>> cells;
};

// Throws ProtocolError. Time and memory are linear in the body's size.
Reply parse_reply(const Frame& frame);

}  // namespace headrace::cql
