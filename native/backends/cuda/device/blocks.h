// One thread decodes one block's coefficients, and inverts its DCT as codecs/jpeg/idct.cpp does.
#pragma once

#include "thread.h"

namespace headrace::cuda {

// Coefficients are stored at an index known only at run time, which rules out registers. So each
// thread has a private column of shared memory, in a bank of its own.
using Columns = Array<Array<Array<int16_t, 2>, kTileThreads>, 32>;

class BitReader {
 public:
  BitReader(const uint32_t* words, uint32_t last_word, uint32_t bit)
      : words_(words), last_word_(last_word), next_(bit / 32) {
    bits_ = uint64_t{take_word()} << 32;
    bits_ |= take_word();
    skip(static_cast<int>(bit % 32));
  }

  uint32_t peek() const { return static_cast<uint32_t>(bits_ >> 32); }

  // `count` is at most 32.
  void skip(int count) {
    bits_ <<= count;
    held_ -= count;
    if (held_ >= 32) return;
    bits_ |= uint64_t{take_word()} << (32 - held_);
    held_ += 32;
  }

 private:
  uint32_t take_word() {
    const uint32_t word = words_[next_ < last_word_ ? next_ : last_word_];
    ++next_;
    return __byte_perm(word, 0, 0x0123);
  }

  const uint32_t* words_;
  uint32_t last_word_;
  uint32_t next_;
  uint64_t bits_;
  int held_ = 64;
};

inline int find_symbol(const HuffmanTable& table, uint32_t window) {
  const int quick = table.quick[window >> (32 - HuffmanTable::kWindow)];
  if (quick != 0) return quick;
  int length = HuffmanTable::kWindow + 1;
  while (length < 16 && window >> (32 - length) >= table.ends[length]) ++length;
  return table
      .symbols[(table.up_to[length] - table.ends[length] + (window >> (32 - length))) % 256];
}

// See Note [Overflow] in codecs/jpeg/idct.cpp for why saturating here is noticed in the pixels.
inline int16_t saturate(int value) { return static_cast<int16_t>(clamp(value, -32768, 32767)); }

// Leaves the dequantized block in the thread's column, in zigzag order. Returns false if a run of
// zeros jumps past its end.
inline bool read_block(const Thread& thread, const BlocksTask& task, int row, int column,
                       Columns& columns) {
  const int mcu_row = row >> task.vertical;
  const int block = mcu_row * task.row_blocks + (column >> task.horizontal) * task.mcu_blocks +
                    task.first_block + ((row & task.vertical) << task.horizontal) +
                    (column & task.horizontal);
  const uint32_t own = thread.index_in_tile();
  for (int pair = 0; pair < 32; ++pair) columns[pair][own] = {};
  columns[0][own][0] = saturate(thread.packed<int16_t>(task.dcs)[block] * task.quantizers[0]);

  const HuffmanTable& table = *thread.packed<HuffmanTable>(task.table);
  BitReader reader(thread.packed<uint32_t>(task.stream), task.last_word,
                   thread.packed<uint32_t>(task.starts)[block] -
                       thread.packed<uint32_t>(task.bits_omitted)[mcu_row]);
  for (int k = 0; k < 63;) {
    const uint32_t window = reader.peek();
    const int symbol = find_symbol(table, window);
    if (symbol == 0) return false;  // the walk has ruled this out, but the loop must end regardless
    const int length = symbol & 31;
    const int size = symbol >> 5 & 15;
    k += symbol >> 9;
    reader.skip(length + size);
    if (size == 0) continue;
    if (k > 63) return false;
    const int raw = static_cast<int>(window << length >> (32 - size));
    const int value = raw >> (size - 1) != 0 ? raw : raw + 1 - (1 << size);
    columns[k / 2][own][k % 2] = saturate(value * task.quantizers[k]);
  }
  return true;
}

constexpr int zigzag(int row, int column) {
  const int diagonal = row + column;
  const int along = diagonal % 2 == 1 ? row : column;
  if (diagonal < 8) return diagonal * (diagonal + 1) / 2 + along;
  return 63 - (14 - diagonal) * (15 - diagonal) / 2 - (7 - along);
}

using Eight = Array<int, 8>;

inline Eight butterflies(const Eight& in, int rounding) {
  const int sum = 8192 * (in[0] + in[4]) + rounding;
  const int difference = 8192 * (in[0] - in[4]) + rounding;
  const int outer = 10703 * in[2] + 4433 * in[6];
  const int inner = 4433 * in[2] - 10704 * in[6];
  const Array<int, 4> even = {{sum + outer, difference + inner, difference - inner, sum - outer}};
  const Array<int, 4> odd = {{11363 * in[1] + 9633 * in[3] + 6437 * in[5] + 2260 * in[7],
                              9633 * in[1] - 2259 * in[3] - 11362 * in[5] - 6436 * in[7],
                              6437 * in[1] - 11362 * in[3] + 2261 * in[5] + 9633 * in[7],
                              2260 * in[1] - 6436 * in[3] + 9633 * in[5] - 11363 * in[7]}};
  return {{even[0] + odd[0], even[1] + odd[1], even[2] + odd[2], even[3] + odd[3], even[3] - odd[3],
           even[2] - odd[2], even[1] - odd[1], even[0] - odd[0]}};
}

inline void decode_block(const Thread& thread, Columns& columns) {
  constexpr int kMidGrey = 128;
  constexpr int kFarthest = 500;
  const auto& task = thread.task<BlocksTask>();
  const int width = task.columns;
  const int row = thread.number() / width;
  const int column = thread.number() % width;
  bool sound = read_block(thread, task, task.top + row, task.left + column, columns);

  Array<Eight, 8> rows;
#pragma unroll
  for (int x = 0; x < 8; ++x) {
    Eight in;
#pragma unroll
    for (int y = 0; y < 8; ++y)
      in[y] = columns[zigzag(y, x) / 2][thread.index_in_tile()][zigzag(y, x) % 2];
    const Eight sums = butterflies(in, 1 << 10);
#pragma unroll
    for (int y = 0; y < 8; ++y) rows[y][x] = saturate(sums[y] >> 11);
  }
  uint64_t* line = thread.scratch<uint64_t>(task.plane) + int64_t{8} * row * width + column;
#pragma unroll
  for (int y = 0; y < 8; ++y, line += width) {
    const Eight sums = butterflies(rows[y], (kMidGrey << 18) + (1 << 17));
    uint64_t samples = 0;
#pragma unroll
    for (int x = 0; x < 8; ++x) {
      const int sample = sums[x] >> 18;
      sound &= sample >= kMidGrey - kFarthest && sample <= kMidGrey + kFarthest;
      samples |= static_cast<uint64_t>(clamp(sample, 0, 255)) << 8 * x;
    }
    *line = samples;
  }
  if (!sound) thread.report_decode_failure();
}

}  // namespace headrace::cuda
