#include "kernels/output.h"

#include <utility>

#include "kernels/effects.h"
#include "kernels/floats.h"

namespace headrace::HEADRACE_ISA {
namespace {

using Affine = Output::Affine;

// Rounds to the nearest bfloat16, which is then the high half.
I32 round_to_bfloat16(F32 values) {
  const auto bits = as<U32>(values);
  return as<I32>(bits + 0x7FFF + (bits >> 16 & 1));
}

// Rounds to the nearest float16, and puts it in the high half. Adding a power of two 2^13 times as
// large makes the processor round away all but float16's bits, for subnormal results too.
[[maybe_unused]] I32 round_to_float16(F32 values) {
  const I32 sign = as<I32>(values) & INT32_MIN;
  const F32 size = smaller(as<F32>(as<I32>(values) ^ sign), F32{} + 65536.0F);
  const I32 exponent = larger(as<I32>(size) >> 23, I32{} + (127 - 14));
  const I32 large = (exponent + 13) << 23;
  const I32 mantissa = as<I32>(size + as<F32>(large)) - large;
  const I32 bits = sign | (((exponent - (127 - 14)) << 10) + mantissa) << 16;
  return is_nan(values) ? I32{} + (0x7E00 << 16) : bits;
}

// One vector of the output type. `floats(n)` gives a vector of its values from the n-th on.
template <Dtype kDtype, class Floats>
[[gnu::always_inline]] inline I64 narrowed(Floats floats) {
  if constexpr (kDtype == Dtype::float32) {
    return as<I64>(floats(0));
  } else if constexpr (kDtype == Dtype::bfloat16) {
    return high_halves(round_to_bfloat16(floats(0)), round_to_bfloat16(floats(kInts)));
  } else if constexpr (kLanes > 1) {
    return to_float16(floats(0), floats(kInts));
  } else {
    return high_halves(round_to_float16(floats(0)), round_to_float16(floats(kInts)));
  }
}

// Normalizes levels into one vector of the output type. `phase` is their offset in `affine`.
template <Dtype kDtype>
[[gnu::always_inline]] inline I64 convert(const uint8_t* levels, const Affine& affine,
                                          size_t phase) {
  return narrowed<kDtype>([&](size_t at) {
    return to_floats(widen_to_ints(levels + at)) * load<F32>(&affine.scale[phase + at]) +
           load<F32>(&affine.bias[phase + at]);
  });
}

// Writes floats in the output's type, `stride` values apart.
template <Dtype kDtype>
void scatter(const float* floats, size_t count, size_t stride, uint8_t* to) {
  using Value = std::conditional_t<kDtype == Dtype::float32, uint32_t, uint16_t>;
  using Values = std::array<Value, kVectorBytes / sizeof(Value)>;
  for (size_t x = 0; x < count; x += Values{}.size()) {
    const I64 vector = narrowed<kDtype>([&](size_t at) { return load<F32>(floats + x + at); });
    const auto values = as<Values>(vector);
    if (stride == 1 && x + values.size() <= count) {
      store(to + x * sizeof(Value), vector);
      continue;
    }
    for (size_t n = 0; n < std::min(values.size(), count - x); ++n) {
      store(to + (x + n) * stride * sizeof(Value), values[n]);
    }
  }
}

template <Dtype kDtype>
void normalize(const uint8_t* levels, size_t count, const Affine& affine, uint8_t* to) {
  constexpr size_t kBytes = kDtype == Dtype::float32 ? 4 : 2;
  constexpr size_t kVectorValues = kVectorBytes / kBytes;
  size_t x = 0;
  const auto write_vectors = [&](auto write) {
    while (true) {
#pragma GCC unroll 6
      for (size_t phase = 0; phase < Affine::kLength; phase += kVectorValues, x += kVectorValues) {
        if (x + kVectorValues > count) return;
        write(to + x * kBytes, convert<kDtype>(levels + x, affine, phase));
      }
    }
  };
  // A batch is far larger than the cache, so whole cache lines are streamed, without being read.
  if ((reinterpret_cast<uintptr_t>(to) | count * kBytes) % 64 == 0) return write_vectors(stream);
  write_vectors(store<I64>);
  if (x < count) {
    const I64 rest = convert<kDtype>(levels + x, affine, x % Affine::kLength);
    std::memcpy(to + x * kBytes, &rest, (count - x) * kBytes);
  }
}

// With the number of channels a constant, compilers vectorise this.
template <size_t kChannels>
void interleave_plainly(const Row& row, size_t width, uint8_t* __restrict to) {
  const Row from = row;
  for (size_t x = 0; x < width; ++x) {
    for (size_t c = 0; c < kChannels; ++c) to[x * kChannels + c] = from[c][x];
  }
}

// A lane of pixels makes three lanes of bytes, and at each byte position a channel appears in just
// one of the three. So one shuffle for each channel positions its values, and blends do the rest.
struct RgbShuffles {
  using Bytes = std::array<uint8_t, kVectorBytes>;
  std::array<Bytes, 3> pixel{};  // the shuffle for each channel
  Bytes phase{};                 // the channel at each byte of the first of the three lanes

  constexpr RgbShuffles() {
    for (size_t at = 0; at < kVectorBytes; ++at) {
      phase[at] = at % kLaneBytes % 3;
      for (size_t byte = at % kLaneBytes; byte / 3 < kLaneBytes; byte += kLaneBytes) {
        pixel[byte % 3][at] = byte / 3;
      }
    }
  }
};

// For AVX2, GCC's own vectorising takes over twice the instructions. AVX-512 and NEON do better.
void interleave_rgb(const Row& row, size_t width, uint8_t* to) {
  if constexpr (kLanes == 2) {
    if (width < kVectorBytes) return interleave_plainly<3>(row, width, to);
    static constexpr RgbShuffles kShuffles;
    const Row from = row;
    const auto phase = as<U8>(kShuffles.phase);
    for (size_t start = 0; start < width; start += kVectorBytes) {
      const size_t x = std::min(start, width - kVectorBytes);  // the last two may overlap
      const auto shuffled = [&](size_t c) {
        return shuffle(load<U8>(from[c] + x), as<U8>(kShuffles.pixel[c]));
      };
      const std::array channels = {shuffled(0), shuffled(1), shuffled(2)};
#pragma GCC unroll 3
      for (size_t n = 0; n < 3; ++n) {
        const U8 others = phase == 1 ? channels[(n + 1) % 3] : channels[(n + 2) % 3];
        store_lanes(phase == 0 ? channels[n] : others,
                    [&](size_t lane) { return to + 3 * x + (3 * lane + n) * kLaneBytes; });
      }
    }
  } else {
    interleave_plainly<3>(row, width, to);
  }
}

// Puts a planar row's channels side by side. Writes width * channels bytes, and no more.
void interleave(const Row& row, size_t width, int channels, uint8_t* to) {
  static constexpr std::array kInterleave = {interleave_plainly<1>, interleave_plainly<2>,
                                             interleave_rgb, interleave_plainly<4>};
  kInterleave[channels - 1](row, width, to);
}

// Prefetches a uint8 output row. Those seldom fill whole cache lines, so they can't be streamed.
void fetch_line(const uint8_t* plane, size_t y, size_t bytes) {
  for (size_t x = 0; x < bytes; x += 64) __builtin_prefetch(plane + y * bytes + x, 1);
}

}  // namespace

void write_floats(const float* floats, size_t count, Dtype dtype, size_t stride, uint8_t* to) {
  const auto write = dtype == Dtype::float32   ? scatter<Dtype::float32>
                     : dtype == Dtype::float16 ? scatter<Dtype::float16>
                                               : scatter<Dtype::bfloat16>;
  write(floats, count, stride, to);
}

void Output::prepare(const OutputFormat& format, Size size, int channels) {
  format_ = &format;
  size_ = size;
  channels_ = channels;
  if (format.dtype == Dtype::uint8) return;
  const size_t given = format.scale.size();
  for (int c = 0; c < channels; ++c) {
    for (size_t n = 0, from = c % given; n < Affine::kLength; ++n) {
      affines_[c].scale[n] = format.scale[from];
      affines_[c].bias[n] = format.bias[from];
      if (!format.channels_first && ++from == given) from = 0;
    }
  }
  if (!format.channels_first)
    interleaved_.reserve(static_cast<size_t>(size.width) * channels + kRowSlack);
}

void Output::aim(uint8_t* frame, bool from_grey) {
  frame_ = frame;
  from_grey_ = from_grey;
}

void Output::write(const uint8_t* levels, size_t count, const Affine& affine, uint8_t* to) const {
  switch (format_->dtype) {
    case Dtype::uint8:
      std::copy_n(levels, count, to);
      return;
    case Dtype::float32:
      return normalize<Dtype::float32>(levels, count, affine, to);
    case Dtype::float16:
      return normalize<Dtype::float16>(levels, count, affine, to);
    case Dtype::bfloat16:
      return normalize<Dtype::bfloat16>(levels, count, affine, to);
  }
}

void Output::put(int y, const Row& row) {
  const Row channels = from_grey_ ? Row{row[0], row[0], row[0]} : row;
  const size_t width = size_.width;
  const size_t line_bytes = width * format_->value_bytes();
  const int ahead = y < std::exchange(last_y_, y) ? y - 2 : y + 2;  // flipped rows may come upwards
  const bool fetches = format_->dtype == Dtype::uint8 && ahead >= 0 && ahead < size_.height;
  if (format_->channels_first) {
    for (int c = 0; c < channels_; ++c) {
      uint8_t* plane = frame_ + static_cast<size_t>(c) * size_.height * line_bytes;
      if (fetches) fetch_line(plane, ahead, line_bytes);
      write(channels[c], width, affines_[c], plane + y * line_bytes);
    }
    return;
  }
  uint8_t* line = frame_ + y * line_bytes * channels_;
  if (fetches) fetch_line(frame_, ahead, line_bytes * channels_);
  if (format_->dtype == Dtype::uint8) return interleave(channels, width, channels_, line);
  interleave(channels, width, channels_, interleaved_.data());
  write(interleaved_.data(), width * channels_, affines_[0], line);
}

std::optional<PlanarRows> Output::planar() const {
  if (format_->dtype != Dtype::uint8 || !format_->channels_first || from_grey_) return std::nullopt;
  return PlanarRows{frame_, size_.width, static_cast<size_t>(size_.area())};
}

void Output::erase(const effect::Erase& erase) {
  const Rect rect = erase.rect;
  const size_t stride = format_->channels_first ? 1 : channels_;
  const size_t channel_stride = format_->channels_first ? size_.area() : 1;
  float* values = erased_.reserve(rect.width + kShorts);
  std::fill_n(values + rect.width, kShorts, 0.0F);
  finish_streaming();
  for (int c = 0; c < channels_; ++c) {
    for (int y = rect.top; y < rect.bottom(); ++y) {
      const size_t pixel = static_cast<size_t>(y) * size_.width + rect.left;
      erased_values(erase, c, y, values);
      write_floats(values, rect.width, format_->dtype, stride,
                   frame_ + (c * channel_stride + pixel * stride) * format_->value_bytes());
    }
  }
}

}  // namespace headrace::HEADRACE_ISA
