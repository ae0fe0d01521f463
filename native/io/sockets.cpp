#include "io/sockets.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include <array>
#include <cerrno>
#include <system_error>
#include <vector>

namespace headrace {
namespace {

size_t checked(ssize_t result) {
  if (result >= 0) return result;
  if (errno == EAGAIN || errno == EINTR) return 0;
  throw std::system_error(errno, std::generic_category());
}

}  // namespace

void wait_for_sockets(std::span<SocketWatch> watches, std::chrono::microseconds timeout) {
  std::vector<pollfd> polled;
  polled.reserve(watches.size());
  for (const SocketWatch& watch : watches) {
    const auto events = static_cast<int16_t>(watch.wants_to_send ? POLLIN | POLLOUT : POLLIN);
    polled.push_back({watch.descriptor, events, 0});
  }
  const timespec time{timeout.count() / 1'000'000, timeout.count() % 1'000'000 * 1000};
  checked(ppoll(polled.data(), polled.size(), timeout.count() < 0 ? nullptr : &time, nullptr));
  for (size_t n = 0; n < watches.size(); ++n) watches[n].ready = polled[n].revents != 0;
}

size_t send_some(int descriptor, Bytes bytes) {
  return checked(send(descriptor, bytes.data(), bytes.size(), MSG_NOSIGNAL));
}

size_t receive_some(int descriptor, std::span<uint8_t> first, std::span<uint8_t> second) {
  std::array<iovec, 2> parts = {{{first.data(), first.size()}, {second.data(), second.size()}}};
  msghdr message{};
  message.msg_iov = parts.data();
  message.msg_iovlen = parts.size();
  const ssize_t count = recvmsg(descriptor, &message, 0);
  if (count == 0) throw std::system_error(ECONNRESET, std::generic_category());
  return checked(count);
}

}  // namespace headrace
