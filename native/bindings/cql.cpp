// Connections to Cassandra's nodes, whose rows become samples without the GIL.
#include <algorithm>
#include <system_error>

#include "bindings/bindings.h"
#include "containers/cql_reply.h"
#include "engine/buffer_pool.h"
#include "io/sockets.h"

namespace headrace::bindings {
namespace {

constexpr size_t kSlabBytes = size_t{2} << 20;  // one huge page
constexpr size_t kSpareSlabs = 128;
// A larger body gets memory of its own. What has come with its header is copied there, so little is
// asked for beyond such a body: the next may be large too.
constexpr size_t kLargestInSlab = kSlabBytes / 4;
constexpr size_t kBytesAfterLarge = size_t{4} << 10;
// A fast node must not keep the others, or the replies that are complete, waiting.
constexpr size_t kMostBytesAtOnce = size_t{8} << 20;

// The memory that replies are received into, which a cluster's connections share.
struct ReplyMemory {
  SizedPools bodies;
  std::shared_ptr<BufferPool> slabs = std::make_shared<BufferPool>(kSpareSlabs);
  cql::Slab slab;  // only the thread that calls exchange() uses it
};

struct ReplyBuffers {
  std::shared_ptr<ReplyMemory> memory = std::make_shared<ReplyMemory>();

  void close() const {
    memory->bodies.close();
    memory->slabs->close();
    memory->slab = {};
  }
};

// Any reply but a row with an image.
struct Message {
  cql::Frame frame;
  cql::Reply reply;
};

// Rows that came one after another, and whose columns have the same types.
struct Rows {
  std::vector<uint8_t> types;  // end to end
  std::vector<int> streams;
  std::vector<StoredSample> samples;
};

// The first cell is the image, and the others are features. A null is a missing feature.
StoredSample to_sample(cql::Frame frame, std::span<const std::optional<Bytes>> cells) {
  StoredSample sample{{frame.body, std::move(frame.memory)}, cells.front().value_or(Bytes()), {}};
  sample.features.reserve(cells.size() - 1);
  for (const std::optional<Bytes>& cell : cells.subspan(1)) {
    if (cell) {
      add_value(sample.features, *cell);
    } else {
      sample.features.emplace_back();
    }
  }
  return sample;
}

// The bytes that go through one connection. Only one thread may use it at a time.
class Wire {
 public:
  explicit Wire(const ReplyBuffers& buffers)
      : memory_(buffers.memory),
        reader_([memory = memory_](size_t size) { return memory->bodies.take(size); }) {}

  void queue(const nb::bytes& frames) {
    const Bytes bytes = to_span(frames);
    unsent_.insert(unsent_.end(), bytes.begin(), bytes.end());
  }
  bool has_unsent() const { return !unsent_.empty(); }

  void send(int descriptor) {
    noting_failure([&] {
      if (has_unsent()) sent_ += send_some(descriptor, Bytes(unsent_).subspan(sent_));
      if (2 * sent_ < unsent_.size()) return;  // moving a long queue for each send is quadratic
      unsent_.erase(unsent_.begin(), unsent_.begin() + static_cast<ptrdiff_t>(sent_));
      sent_ = 0;
    });
  }

  void receive(int descriptor) {
    noting_failure([&] {
      cql::Slab& slab = memory_->slab;
      for (size_t total = 0; total < kMostBytesAtOnce;) {
        if (slab.unused.empty()) {
          slab.memory = memory_->slabs->take(kSlabBytes);
          slab.unused = {slab.memory->data(), kSlabBytes};
        }
        const std::span<uint8_t> room = reader_.room();
        const size_t most = reader_.latest_size() > kLargestInSlab ? kBytesAfterLarge : kSlabBytes;
        const std::span<uint8_t> beyond = slab.unused.first(std::min(most, slab.unused.size()));
        const size_t count = receive_some(descriptor, room, beyond);
        const size_t in_room = std::min(count, room.size());
        reader_.filled(in_room);
        reader_.adopt(slab, count - in_room, kLargestInSlab);
        parse();
        if (count < room.size() + beyond.size()) break;
        total += count;
      }
    });
  }

  // For bytes that Python has received.
  void feed(const InputArray& array) {
    const Bytes bytes = as_bytes(array);
    const WithoutGil without_gil;
    noting_failure([&] {
      reader_.feed(bytes);
      parse();
    });
  }

  auto take_rows() {
    std::vector<std::tuple<nb::bytes, std::vector<int>, std::vector<StoredSample>>> taken;
    for (Rows& rows : std::exchange(rows_, {})) {
      taken.emplace_back(to_bytes(rows.types), std::move(rows.streams), std::move(rows.samples));
    }
    return taken;
  }
  std::vector<Message> take_messages() { return std::exchange(messages_, {}); }
  const std::string& failure() const { return failure_; }

 private:
  template <class Work>
  void noting_failure(Work work) {
    try {
      if (failure_.empty()) work();
    } catch (const std::runtime_error& error) {  // the socket's or the protocol's
      failure_ = error.what();
    }
  }

  void parse() {
    for (cql::Frame& frame : reader_.take()) {
      cql::Reply reply = cql::parse_reply(frame);
      if (reply.cells.empty() || reply.cells.front().value_or(Bytes()).empty()) {
        messages_.push_back({std::move(frame), std::move(reply)});
        continue;
      }
      types_.clear();
      for (const Bytes type : reply.types) types_.insert(types_.end(), type.begin(), type.end());
      if (rows_.empty() || rows_.back().types != types_) rows_.push_back({types_, {}, {}});
      rows_.back().streams.push_back(frame.stream);
      rows_.back().samples.push_back(to_sample(std::move(frame), reply.cells));
    }
  }

  std::shared_ptr<ReplyMemory> memory_;
  cql::FrameReader reader_;
  std::vector<uint8_t> unsent_;
  size_t sent_ = 0;             // of those
  std::vector<uint8_t> types_;  // of the latest row
  std::vector<Rows> rows_;
  std::vector<Message> messages_;
  std::string failure_;
};

// A descriptor, its wire unless Python moves its bytes, and whether Python then has some to send.
using Socket = std::tuple<int, std::optional<Wire*>, bool>;

// Sends, waits for any socket, and receives, all in one release of the GIL, because taking it back
// can cost milliseconds. Returns which sockets were ready. With `tries_all`, the others receive
// too.
std::vector<bool> exchange(const std::vector<Socket>& sockets, int timeout_microseconds,
                           bool tries_all) {
  const WithoutGil without_gil;
  std::vector<SocketWatch> watches;
  watches.reserve(sockets.size());
  for (const auto& [descriptor, wire, wants_to_send] : sockets) {
    if (wire) (*wire)->send(descriptor);
    watches.push_back({descriptor, wire ? (*wire)->has_unsent() : wants_to_send});
  }
  wait_for_sockets(watches, std::chrono::microseconds(timeout_microseconds));
  std::vector<bool> ready(sockets.size());
  for (size_t n = 0; n < sockets.size(); ++n) {
    const auto& [descriptor, wire, wants_to_send] = sockets[n];
    ready[n] = watches[n].ready;
    if (wire && (ready[n] || tries_all)) (*wire)->receive(descriptor);
  }
  return ready;
}

std::vector<nb::bytes> types_of(const Message& self) {
  std::vector<nb::bytes> types;
  types.reserve(self.reply.types.size());
  for (const Bytes type : self.reply.types) types.push_back(to_bytes(type));
  return types;
}

}  // namespace

void bind_cql(nb::module_& module) {
  nb::enum_<cql::ReplyKind>(module, "CqlKind")
      .value("other", cql::ReplyKind::other)
      .value("error", cql::ReplyKind::error)
      .value("ready", cql::ReplyKind::ready)
      .value("authenticate", cql::ReplyKind::authenticate)
      .value("challenge", cql::ReplyKind::challenge)
      .value("prepared", cql::ReplyKind::prepared)
      .value("rows", cql::ReplyKind::rows)
      .value("written", cql::ReplyKind::written);
  nb::class_<Message>(module, "CqlMessage")
      .def_prop_ro("stream", [](const Message& self) { return self.frame.stream; })
      .def_prop_ro("kind", [](const Message& self) { return self.reply.kind; })
      .def_prop_ro("error_code", [](const Message& self) { return self.reply.error_code; })
      .def_prop_ro("text", [](const Message& self) { return to_bytes(self.reply.text); })
      .def_prop_ro("types", types_of)
      .def_prop_ro("has_row", [](const Message& self) { return !self.reply.cells.empty(); });
  nb::class_<ReplyBuffers>(module, "CqlBuffers")
      .def(nb::init<>())
      .def("close", &ReplyBuffers::close);
  nb::class_<Wire>(module, "CqlWire")
      .def(nb::init<const ReplyBuffers&>())
      .def("queue", &Wire::queue)
      .def("feed", &Wire::feed)
      .def("take_rows", &Wire::take_rows)
      .def("take_messages", &Wire::take_messages)
      .def_prop_ro("failure", &Wire::failure);
  module.def("cql_exchange", exchange);
}

}  // namespace headrace::bindings
