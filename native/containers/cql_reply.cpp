// The numbers are from native_protocol_v4.spec, in Cassandra's source.
#include "containers/cql_reply.h"

#include <algorithm>

namespace headrace::cql {
namespace {

// A frame's flags.
constexpr uint8_t kCompressed = 1;
constexpr uint8_t kTraced = 2;
constexpr uint8_t kHasPayload = 4;
constexpr uint8_t kHasWarnings = 8;

// Opcodes.
constexpr uint8_t kError = 0x00;
constexpr uint8_t kReady = 0x02;
constexpr uint8_t kAuthenticate = 0x03;
constexpr uint8_t kResult = 0x08;
constexpr uint8_t kAuthChallenge = 0x0E;
constexpr uint8_t kAuthSuccess = 0x10;

// Kinds of result, and their metadata's flags.
constexpr int32_t kVoid = 1;
constexpr int32_t kRows = 2;
constexpr int32_t kPrepared = 4;
constexpr int32_t kOneTable = 1;
constexpr int32_t kHasMorePages = 2;
constexpr int32_t kNoMetadata = 4;

// Types.
constexpr size_t kCustom = 0x00;
constexpr size_t kLastSimple = 0x15;
constexpr size_t kList = 0x20;
constexpr size_t kMap = 0x21;
constexpr size_t kSet = 0x22;
constexpr size_t kUserType = 0x30;
constexpr size_t kTuple = 0x31;
constexpr int kDeepestType = 64;

// Reads the protocol's notations from the front of a body. Every read is checked in `take`.
class Cursor {
 public:
  explicit Cursor(Bytes body) : rest_(body) {}

  Bytes rest() const { return rest_; }
  Bytes take(size_t count) {
    if (count > rest_.size()) throw ProtocolError("the reply is cut short");
    const Bytes taken = rest_.first(count);
    rest_ = rest_.subspan(count);
    return taken;
  }
  size_t read_short() { return number(2); }
  int32_t read_int() { return static_cast<int32_t>(number(4)); }
  size_t read_count() {
    const int32_t count = read_int();
    if (count < 0) throw ProtocolError("the reply has a negative count");
    return count;
  }
  Bytes read_string() { return take(read_short()); }
  std::optional<Bytes> read_bytes() {
    const int32_t size = read_int();
    return size < 0 ? std::nullopt : std::optional(take(size));
  }
  void skip_strings(size_t count) {
    for (; count > 0; --count) read_string();
  }

 private:
  uint32_t number(size_t size) {
    uint32_t value = 0;
    for (const uint8_t byte : take(size)) value = value << 8 | byte;
    return value;
  }

  Bytes rest_;
};

void skip_preamble(Cursor& cursor, uint8_t flags) {
  if ((flags & kCompressed) != 0) throw ProtocolError("the reply is compressed");
  if ((flags & kTraced) != 0) cursor.take(16);
  if ((flags & kHasWarnings) != 0) cursor.skip_strings(cursor.read_short());
  if ((flags & kHasPayload) == 0) return;
  for (size_t left = cursor.read_short(); left > 0; --left) {
    cursor.read_string();
    cursor.read_bytes();
  }
}

// NOLINTNEXTLINE(misc-no-recursion): `depth` bounds it
void skip_type(Cursor& cursor, int depth) {
  if (depth > kDeepestType) throw ProtocolError("a column's type is nested too deeply");
  const size_t id = cursor.read_short();
  size_t parts = 0;
  if (id == kCustom) {
    cursor.read_string();
  } else if (id == kList || id == kSet || id == kMap) {
    parts = id == kMap ? 2 : 1;
  } else if (id == kUserType || id == kTuple) {
    if (id == kUserType) cursor.skip_strings(2);  // its keyspace and name
    parts = cursor.read_short();
  } else if (id > kLastSimple) {
    throw ProtocolError("a column's type is unknown");
  }
  for (; parts > 0; --parts) {
    if (id == kUserType) cursor.read_string();
    skip_type(cursor, depth + 1);
  }
}

std::vector<Bytes> read_column_types(Cursor& cursor, int32_t flags, size_t count) {
  const bool one_table = (flags & kOneTable) != 0;
  if (one_table) cursor.skip_strings(2);
  std::vector<Bytes> types;
  types.reserve(std::min(count, cursor.rest().size()));
  for (; count > 0; --count) {
    cursor.skip_strings(one_table ? 1 : 3);  // the column's name, after any keyspace and table
    const Bytes start = cursor.rest();
    skip_type(cursor, 0);
    types.push_back(start.first(start.size() - cursor.rest().size()));
  }
  return types;
}

std::vector<Bytes> read_result_types(Cursor& cursor) {
  const int32_t flags = cursor.read_int();
  const size_t count = cursor.read_count();
  if ((flags & kHasMorePages) != 0) cursor.read_bytes();
  if ((flags & kNoMetadata) != 0 || count == 0) return {};
  return read_column_types(cursor, flags, count);
}

void read_prepared(Cursor& cursor, Reply& reply) {
  reply.kind = ReplyKind::prepared;
  reply.text = cursor.read_string();
  const int32_t flags = cursor.read_int();
  const size_t markers = cursor.read_count();
  cursor.take(2 * cursor.read_count());  // which of them are the key
  read_column_types(cursor, flags, markers);
  reply.types = read_result_types(cursor);
}

void read_rows(Cursor& cursor, Reply& reply) {
  reply.kind = ReplyKind::rows;
  reply.types = read_result_types(cursor);
  if (reply.types.empty()) throw ProtocolError("the reply names no columns");
  const size_t rows = cursor.read_count();
  if (rows > 1) throw ProtocolError("the reply has several rows for one key");
  reply.cells.resize(rows * reply.types.size());
  for (std::optional<Bytes>& cell : reply.cells) cell = cursor.read_bytes();
}

}  // namespace

// The protocol lets a server append to a body, so bytes that are left over are no error.
Reply parse_reply(const Frame& frame) {
  Cursor cursor(frame.body);
  skip_preamble(cursor, frame.flags);
  Reply reply;
  if (frame.opcode == kResult) {
    const int32_t kind = cursor.read_int();
    if (kind == kVoid) reply.kind = ReplyKind::written;
    if (kind == kRows) read_rows(cursor, reply);
    if (kind == kPrepared) read_prepared(cursor, reply);
  } else if (frame.opcode == kError) {
    reply.kind = ReplyKind::error;
    reply.error_code = cursor.read_int();
    reply.text = cursor.read_string();
  } else if (frame.opcode == kAuthenticate) {
    reply.kind = ReplyKind::authenticate;
    reply.text = cursor.read_string();
  } else if (frame.opcode == kAuthChallenge) {
    reply.kind = ReplyKind::challenge;
    reply.text = cursor.read_bytes().value_or(Bytes());
  } else if (frame.opcode == kReady || frame.opcode == kAuthSuccess) {
    reply.kind = ReplyKind::ready;
  }
  return reply;
}

}  // namespace headrace::cql
