// Memory for samples that wait in a shuffle buffer.
//
// They are made on many threads, and freed on another in a random order. With malloc, each thread's
// arena then keeps its own peak, or gives pages back only to fault them in again. Here all threads
// share a few large chunks, and a sample takes the smallest gap that fits it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace headrace {

// Uninitialised bytes. Any thread may drop them.
std::shared_ptr<uint8_t> pooled_bytes(size_t size);

}  // namespace headrace
