// The kernels, which NVRTC compiles at run time with everything as device code. The tests compile
// this same file for the host. No kernel has a barrier or any floating-point arithmetic.
#include "blocks.h"
#include "colour.h"
#include "resample.h"

namespace headrace::cuda {

extern "C" __global__ void __launch_bounds__(kTileThreads)
    decode_blocks(uint8_t* packed_batch, uint8_t* scratch, uint8_t* images, Offset entries,
                  uint32_t count) {
  __shared__ Columns columns;
  const Thread thread(packed_batch, scratch, images, entries, count, blockIdx.x, threadIdx.x);
  if (thread.has_work()) decode_block(thread, columns);
}

extern "C" __global__ void __launch_bounds__(kTileThreads)
    convert_colour(uint8_t* packed_batch, uint8_t* scratch, uint8_t* images, Offset entries,
                   uint32_t count) {
  const Thread thread(packed_batch, scratch, images, entries, count, blockIdx.x, threadIdx.x);
  if (thread.has_work()) convert(thread);
}

extern "C" __global__ void __launch_bounds__(kTileThreads)
    unpack_pixels(uint8_t* packed_batch, uint8_t* scratch, uint8_t* images, Offset entries,
                  uint32_t count) {
  const Thread thread(packed_batch, scratch, images, entries, count, blockIdx.x, threadIdx.x);
  if (thread.has_work()) unpack(thread);
}

extern "C" __global__ void __launch_bounds__(kTileThreads)
    pick_pixels(uint8_t* packed_batch, uint8_t* scratch, uint8_t* images, Offset entries,
                uint32_t count) {
  const Thread thread(packed_batch, scratch, images, entries, count, blockIdx.x, threadIdx.x);
  if (thread.has_work()) pick(thread);
}

// Asking for 8 resident tiles allows a thread 64 registers. By default, the compiler spills some.
extern "C" __global__ void __launch_bounds__(kTileThreads, 8)
    filter_pixels(uint8_t* packed_batch, uint8_t* scratch, uint8_t* images, Offset entries,
                  uint32_t count) {
  const Thread thread(packed_batch, scratch, images, entries, count, blockIdx.x, threadIdx.x);
  if (!thread.has_work()) return;
  thread.head().channels <= 3 ? filter<3>(thread) : filter<4>(thread);
}

extern "C" __global__ void __launch_bounds__(kTileThreads)
    reduce_pixels(uint8_t* packed_batch, uint8_t* scratch, uint8_t* images, Offset entries,
                  uint32_t count) {
  const Thread thread(packed_batch, scratch, images, entries, count, blockIdx.x, threadIdx.x);
  if (!thread.has_work()) return;
  thread.head().channels <= 3 ? reduce<3>(thread) : reduce<4>(thread);
}

}  // namespace headrace::cuda
