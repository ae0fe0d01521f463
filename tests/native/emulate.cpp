// Serves the launches of tests/delivery/cuda/double.py, in buffers that ASan guards.
//
// A request is a line "KERNEL TILES THREADS ENTRIES COUNT" and three sizes, then that many bytes of
// the packed batch, the scratch and the images. The reply is those bytes afterwards.
#include <array>
#include <iostream>
#include <string>

#include "emulator.h"

int main() try {
  std::ios::sync_with_stdio(false);
  std::string kernel;
  uint32_t tiles = 0;
  uint32_t threads = 0;
  uint64_t entries = 0;
  uint32_t count = 0;
  while (std::cin >> kernel >> tiles >> threads >> entries >> count) {
    std::array<std::vector<char>, 3> buffers;
    for (auto& buffer : buffers) {
      size_t size = 0;
      std::cin >> size;
      buffer.resize(size);
    }
    std::cin.ignore();
    for (auto& buffer : buffers) std::cin.read(buffer.data(), std::ssize(buffer));
    const auto bytes = [&](int n) { return reinterpret_cast<uint8_t*>(buffers[n].data()); };
    headrace::testing::emulate(kernel, tiles, threads,
                               {bytes(0), bytes(1), bytes(2), entries, count});
    for (const auto& buffer : buffers) std::cout.write(buffer.data(), std::ssize(buffer));
    std::cout.flush();
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
