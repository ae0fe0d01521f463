// What the CPU sends to the GPU. Both sides compile this file, and NVRTC has no standard headers.
//
// Note [Packed batch]: everything that the GPU needs for a batch is uploaded in one buffer.
//
//     | Head | a decode-failure flag for each slot | the packed samples | each launch's entries |
//
// A packed sample holds one sample's tasks, and the bits, pixels and tables that they read. Their
// offsets count from the packed sample's start, or from the start of its scratch memory. A launch
// runs one kernel on a list of entries. Each entry gives a task some "tiles": CUDA thread blocks.
#pragma once

#ifdef __CUDACC_RTC__
using uint8_t = unsigned char;
using int16_t = short;
using uint16_t = unsigned short;
using int32_t = int;
using uint32_t = unsigned;
using int64_t = long long;
using uint64_t = unsigned long long;
#else
#include <cstdint>
#endif

namespace headrace::cuda {

template <class T, int kLength>
struct Array {
  T values[kLength];  // NOLINT(modernize-avoid-c-arrays)

  T& operator[](uint32_t n) { return values[n]; }
  const T& operator[](uint32_t n) const { return values[n]; }
};

using Offset = uint64_t;
using Pixel = uint32_t;  // up to four channels, the first in the lowest byte

constexpr int kTileThreads = 128;

struct Head {
  Array<Array<uint32_t, 256>, 4> values;  // the output's bits for each channel and level
  uint32_t value_bytes;
  uint32_t channels_first;
  uint32_t frames;
  uint32_t channels;
};

struct Entry {
  Offset packed_sample;
  Offset scratch;
  uint32_t task;
  uint32_t slot;
  uint32_t first_tile;
  uint32_t items;       // how many blocks or pixels the task has
  uint32_t tile_items;  // a multiple of kTileThreads
};

// A symbol is: coefficients covered << 9 | bits in its value << 5 | bits in its code.
struct HuffmanTable {
  static constexpr int kWindow = 10;

  Array<uint16_t, 1 << kWindow> quick;  // 0 if the code is longer
  Array<uint16_t, 256> symbols;         // in the order of their codes
  Array<uint32_t, 17> ends;             // one more than the last code of each length
  Array<uint32_t, 17> up_to;            // how many codes have at most this length
};

// Decodes one component's blocks into a plane. Only the MCUs that the crop touches are sent.
struct BlocksTask {
  Offset stream;
  Offset starts;        // of each block's AC codes, in bits of the whole scan
  Offset dcs;           // each block's DC value
  Offset bits_omitted;  // how many bits were left out before each row of MCUs
  Offset table;
  Offset plane;
  uint32_t last_word;  // of the stream
  int columns;
  int top;  // top and left are in blocks, from the first MCU's corner
  int left;
  int vertical;  // 1 if an MCU has two blocks in this direction, and else 0
  int horizontal;
  int first_block;
  int mcu_blocks;
  int row_blocks;
  Array<uint16_t, 64> quantizers;  // in zigzag order
};

// Where a task puts its pixels: on a canvas in the scratch, or as a frame of the batch.
struct Target {
  static constexpr int kCanvas = -1;

  Offset canvas;
  int frame;
  int width;
};

// An intermediate image in scratch memory. Swapping the two strides transposes it.
struct Canvas {
  Offset pixels;
  int height;
  int width;
  int row_stride;
  int column_stride;
};

enum class Conversion : uint8_t { none, from_grey, to_grey };

struct Plane {
  Offset samples;
  int stride;
  int top;  // these four are the inclusive bounds of the component's real samples in the plane
  int left;
  int bottom;
  int right;
};

enum class Chroma : uint8_t { none, full, half_width, half_both };

struct ColourTask {
  Array<Plane, 3> planes;
  Target target;
  int top;
  int left;
  Chroma chroma;
  bool repeats;  // libjpeg doesn't interpolate the chroma of a very narrow image
  Conversion conversion;
};

struct UnpackTask {
  Offset pixels;
  Offset row_stride;
  Offset channel_stride;
  Target target;
  int pixel_stride;
  int channels;
  Conversion conversion;
};

struct PickTask {
  Canvas source;
  Target target;
  Offset rows;  // a negative pick means the fill
  Offset columns;
  Pixel fill;
};

// See Taps in plan/axis.h.
struct Filter {
  Offset starts;
  Offset weights;
  int count;
  int shift;
};

struct FilterTask {
  Canvas source;
  Target target;
  Filter vertical;
  Filter horizontal;
  bool overshoots;
};

// The rising or the falling weights of a Sweep: see plan/stretches.h.
struct Ramp {
  int top;
  int rows;
  int weight;  // the top row's
  int slope;
};

struct ReducedRow {
  int first_ramp;
  int end_ramp;
  uint32_t gain;
};

struct ReduceTask {
  Canvas source;
  Target target;
  Offset rows;
  Offset ramps;
  Filter horizontal;
  uint32_t lost_units;
};

}  // namespace headrace::cuda
