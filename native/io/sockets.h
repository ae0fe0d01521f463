// Sockets that never block. Python opens and closes them. Failures are std::system_error.
#pragma once

#include <chrono>
#include <cstdint>
#include <span>

#include "core/image.h"

namespace headrace {

struct SocketWatch {
  int descriptor = -1;
  bool wants_to_send = false;
  bool ready = false;  // for receiving, or for sending if it wants to, or it has failed
};

// Waits until some are ready. A negative timeout never ends.
void wait_for_sockets(std::span<SocketWatch> watches, std::chrono::microseconds timeout);

// Both return how many bytes they have moved, which is 0 if they would have to wait.
size_t send_some(int descriptor, Bytes bytes);
// Fills `first` before `second`. The end of the stream is a failure too.
size_t receive_some(int descriptor, std::span<uint8_t> first, std::span<uint8_t> second);

}  // namespace headrace
