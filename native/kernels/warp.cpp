// Warps, as torchvision does them to tensors.
#include "kernels/effects.h"
#include "kernels/warping.h"

namespace headrace::HEADRACE_ISA {
namespace {

constexpr int kBorder = 3;  // one pixel before each row and column, and two after

void join_channels(const Planes& image, uint32_t border, uint32_t* words) {
  const size_t width = image.size().width;
  const size_t stride = width + kBorder;
  words = std::fill_n(words, stride + 1, border);
  for (int y = 0; y < image.size().height; ++y, words += stride) {
    join_row(image, y, words);
    std::fill_n(words + width, kBorder, border);
  }
  std::fill_n(words, 2 * stride, border);
}

class Warping {
 public:
  Warping(const effect::Warp& warp, Canvas& canvas)
      : warp_(warp),
        source_(canvas.image.size()),
        channels_(canvas.image.channels()),
        stride_(source_.width + kBorder),
        length_(round_up(warp.size.width, kInts)),
        fill_(warp.fill.value_or(Levels{})) {
    const size_t words = static_cast<size_t>(stride_) * (source_.height + kBorder) + kInts;
    taps_ = canvas.words.reserve(4 * length_ + words);
    join_channels(canvas.image, warp.bilinear ? 0 : as<uint32_t>(fill_), taps_ + 4 * length_);
    corner_ = taps_ + 4 * length_;
  }

  void make_row(int y, const Planes& out) {
    const Positions positions(warp_.to_source, source_, y);
    warp_.bilinear ? blend(positions) : pick(positions);
    split_row(taps_, length_, out, y);
  }

 private:
  // pick() and blend() both leave their pixels in the first line of `taps_`.
  void pick(const Positions& positions) {
    uint32_t* __restrict taps = taps_;
    const uint32_t* __restrict corner = corner_;
    for (size_t x = 0; x < length_; x += kInts) {
      const F32 columns = columns_from(x);
      store(taps + x, (rounded(positions.vertical(columns)) + 1) * stride_ +
                          rounded(positions.horizontal(columns)) + 1);
    }
#pragma GCC unroll 4
    for (size_t x = 0, end = length_; x < end; ++x) taps[x] = corner[taps[x]];
  }

  void blend(const Positions& positions) {
    uint32_t* __restrict taps = taps_;
    const size_t length = length_;
    for (size_t x = 0; x < length; x += kInts) {
      const F32 columns = columns_from(x);
      store(taps + x, truncated(positions.vertical(columns) + 1.0F) * stride_ +
                          truncated(positions.horizontal(columns) + 1.0F));
    }
    for (size_t x = 0, stride = stride_; x < length; ++x) {
      const uint32_t* first = corner_ + taps[x];
      for (size_t n = 0; n < 4; ++n) taps[n * length + x] = first[n / 2 * stride + n % 2];
    }
    for (size_t x = 0; x < length; x += kInts) {
      const F32 columns = columns_from(x);
      store(taps + x,
            blended(taps + x, positions.horizontal(columns), positions.vertical(columns)));
    }
  }

  // As in torchvision, an edge fades to black, and then once more to the fill if there is one.
  U32 blended(const uint32_t* taps, F32 x, F32 y) const {
    const auto fraction = [](F32 at) { return at + 1.0F - to_floats(truncated(at + 1.0F)); };
    const auto inside = [](F32 at, int length) {
      return smaller(smaller(at + 1.0F, static_cast<float>(length) - at), F32{} + 1.0F);
    };
    const auto mix = [](F32 from, F32 to, F32 share) { return from + (to - from) * share; };
    const F32 cover = warp_.fill ? inside(x, source_.width) * inside(y, source_.height) : F32{} + 1;
    U32 pixels{};
    for (int c = 0; c < channels_; ++c) {
      const auto tap = [&](size_t n) {
        return to_floats(load<I32>(taps + n * length_) >> 8 * c & 255);
      };
      const F32 level =
          mix(mix(tap(0), tap(1), fraction(x)), mix(tap(2), tap(3), fraction(x)), fraction(y));
      pixels |= as<U32>(rounded(mix(F32{} + static_cast<float>(fill_[c]), level, cover))) << 8 * c;
    }
    return pixels;
  }

  const effect::Warp& warp_;
  Size source_;
  int channels_;
  int stride_;
  size_t length_;
  Levels fill_;
  uint32_t* taps_;  // four lines
  const uint32_t* corner_;
};

}  // namespace

void apply(const effect::Warp& warp, Canvas& canvas) {
  Warping warping(warp, canvas);
  const Planes& next = canvas.start_next(warp.size, canvas.image.channels());
  for (int y = 0; y < warp.size.height; ++y) warping.make_row(y, next);
  canvas.move_on();
}

}  // namespace headrace::HEADRACE_ISA
