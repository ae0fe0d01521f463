// One GPU thread's position in a launch. See Note [Packed batch] in layout.h.
#pragma once

#include "layout.h"

namespace headrace::cuda {

inline int least(int a, int b) { return a < b ? a : b; }
inline int clamp(int value, int low, int high) { return value < low ? low : least(value, high); }
inline int level(Pixel pixel, int channel) { return static_cast<int>(pixel >> 8 * channel & 255); }

// A canvas, or one frame of the batch.
struct Output {
  uint8_t* start;
  const Head* head = nullptr;  // this and the rest are set only for a frame
  uint32_t value_bytes = 0;
  uint32_t channels = 0;
  uint32_t pixel_stride = 0;
  uint32_t channel_stride = 0;

  void put(uint32_t number, Pixel pixel) const {
    if (value_bytes == 0) {
      reinterpret_cast<Pixel*>(start)[number] = pixel;
    } else if (value_bytes == 4) {
      put_values<uint32_t>(number, pixel);
    } else if (value_bytes == 2) {
      put_values<uint16_t>(number, pixel);
    } else {
      put_values<uint8_t>(number, pixel);
    }
  }

  template <class Value>
  void put_values(uint64_t number, Pixel pixel) const {
    // All are looked up before any is stored, so that the reads overlap.
    Array<uint32_t, 4> values;
    for (int c = 0; c < 4; ++c) values[c] = head->values[c][level(pixel, c)];
    Value* to = reinterpret_cast<Value*>(start) + number * pixel_stride;
    for (uint32_t c = 0; c < 4; ++c) {
      if (c < channels) to[uint64_t{c} * channel_stride] = static_cast<Value>(values[c]);
    }
  }
};

class Thread {
 public:
  Thread(uint8_t* packed_batch, uint8_t* scratch, uint8_t* images, Offset entries, uint32_t count,
         uint32_t tile, uint32_t index_in_tile)
      : packed_batch_(packed_batch),
        scratch_(scratch),
        images_(images),
        index_in_tile_(index_in_tile) {
    const auto* entry = reinterpret_cast<const Entry*>(packed_batch + entries);
    for (; count > 1; count -= count / 2) {
      if (entry[count / 2].first_tile <= tile) entry += count / 2;
    }
    entry_ = *entry;
    number_ = (tile - entry_.first_tile) * entry_.tile_items + index_in_tile;
  }

  bool has_work() const { return number_ < entry_.items; }
  int number() const { return static_cast<int>(number_); }  // its first item in the task
  uint32_t index_in_tile() const { return index_in_tile_; }
  const Head& head() const { return *reinterpret_cast<const Head*>(packed_batch_); }

  template <class T>
  const T* packed(Offset offset) const {
    return reinterpret_cast<const T*>(packed_batch_ + entry_.packed_sample + offset);
  }
  template <class T>
  const T& task() const {
    return *packed<T>(entry_.task);
  }
  template <class T>
  T* scratch(Offset offset) const {
    return reinterpret_cast<T*>(scratch_ + entry_.scratch + offset);
  }

  // Asks the CPU to decode this sample again. Threads that race here all write the same value.
  void report_decode_failure() const { packed_batch_[sizeof(Head) + entry_.slot] = 1; }

  // Stores `make(y, x)` for each of this thread's pixels. They lie kTileThreads apart, so that
  // neighbouring threads always touch neighbouring memory. `make` should hold copies of what it
  // needs, or the compiler would read the packed batch again after each store.
  template <class Make>
  void make_pixels(Target target, const Make& make) const {
    const Output output = output_for(target);
    const int row_increment = kTileThreads / target.width;
    const int column_increment = kTileThreads % target.width;
    int y = number() / target.width;
    int x = number() % target.width;
    const uint32_t tile_end = number_ - index_in_tile_ + entry_.tile_items;
    const uint32_t end = tile_end < entry_.items ? tile_end : entry_.items;
#pragma unroll 1
    for (uint32_t n = number_; n < end; n += kTileThreads) {
      output.put(n, make(y, x));
      const bool wraps = x >= target.width - column_increment;
      x += wraps ? column_increment - target.width : column_increment;
      y += wraps ? row_increment + 1 : row_increment;
    }
  }

 private:
  Output output_for(const Target& target) const {
    if (target.frame == Target::kCanvas) return {scratch<uint8_t>(target.canvas)};
    const Head& all = head();
    const uint64_t frame = uint64_t{entry_.slot} * all.frames + target.frame;
    const bool planar = all.channels_first != 0;
    return {images_ + frame * all.channels * entry_.items * all.value_bytes,
            &all,
            all.value_bytes,
            all.channels,
            planar ? 1 : all.channels,
            planar ? entry_.items : 1};
  }

  uint8_t* packed_batch_;
  uint8_t* scratch_;
  uint8_t* images_;
  uint32_t index_in_tile_;
  Entry entry_;
  uint32_t number_;
};

}  // namespace headrace::cuda
