#include "kernels/resample.h"

#include <bit>
#include <span>

namespace headrace::HEADRACE_ISA {
namespace {

using Term = Resampler::Term;
constexpr int kFractionBits = HorizontalFilter::kFractionBits;

// Sums in 16 bits. Each term is rounded to 1/64 of a level, and there are at most 24 of them.
template <size_t kCount>
void blend_few(std::span<const Term, kCount> terms, size_t length, uint8_t* __restrict out) {
  constexpr int kBits = kFractionBits + Taps::kLeastShift - 15;
  for (size_t x = 0; x < length; x += kVectorBytes) {
    I16 low = shorts(1 << (kBits - 1));
    I16 high = low;
#pragma GCC unroll 4
    for (const Term& term : terms) {
      low += multiply_fraction(load<I16>(term.levels + x), shorts(term.weight));
      high += multiply_fraction(load<I16>(term.levels + x + kShorts), shorts(term.weight));
    }
    store(out + x, narrow(low >> kBits, high >> kBits));
  }
}

// Sums in 32 bits, dropping the weights' extra bits from each term.
void blend_many(std::span<const Term> terms, int shift, size_t length, uint8_t* __restrict out) {
  constexpr int kBits = kFractionBits + Taps::kLeastShift;
  const int extra = shift - Taps::kLeastShift;
  const auto blend = [&](size_t x) {
    I32 low = I32{} + (1 << (kBits - 1));
    I32 high = low;
    for (const Term& term : terms) {
      const auto levels = zip<2>(load<I16>(term.levels + x), I16{});
      low += dot_pairs(levels.low, shorts(term.weight)) >> extra;
      high += dot_pairs(levels.high, shorts(term.weight)) >> extra;
    }
    return pack(low >> kBits, high >> kBits);
  };
  for (size_t x = 0; x < length; x += kVectorBytes) {
    store(out + x, narrow(blend(x), blend(x + kShorts)));
  }
}

void blend(std::span<const Term> terms, int shift, size_t length, uint8_t* out) {
  if (shift > Taps::kLeastShift) return blend_many(terms, shift, length, out);
  if (terms.size() == 2) return blend_few(terms.first<2>(), length, out);
  if (terms.size() == 3) return blend_few(terms.first<3>(), length, out);
  if (terms.size() == 4) return blend_few(terms.first<4>(), length, out);
  blend_few(terms, length, out);
}

}  // namespace

void Resampler::run(const Pass& pass, Size source_size, int channels, RowSource& source,
                    RowSink& sink) {
  find_taps(pass.horizontal, pass.sampling, finest_shift(pass.horizontal), horizontal_taps_);
  horizontal_.prepare(horizontal_taps_, source_size.width, overshoots(pass.sampling));
  find_taps(pass.vertical, pass.sampling, finest_shift(pass.vertical), vertical_);

  // A row's channels lie end to end, so that one loop blends them all.
  const size_t stride = round_up(pass.size().width, kShorts);
  const auto length = round_up<size_t>(stride * channels, kVectorBytes);
  const size_t ring_rows = std::bit_ceil(static_cast<size_t>(vertical_.count));
  int16_t* ring = ring_.reserve(std::min<size_t>(ring_rows, source_size.height) * length);
  const auto ring_row = [&](int y) { return ring + (y & (ring_rows - 1)) * length; };
  Term* terms = terms_.reserve(vertical_.count);
  uint8_t* out = out_.reserve(length + kRowSlack);
  Row out_row{};
  for (int c = 0; c < channels; ++c) out_row[c] = out + c * stride;

  // Source rows are read top to bottom, whichever way the image is flipped.
  const Span order{0, pass.size().height, vertical_.starts.front() > vertical_.starts.back()};
  for (int n = 0, filtered = 0; n < order.length; ++n) {
    const int y = order[n];
    const int start = vertical_.starts[y];
    const int end = std::min(start + vertical_.count, source_size.height);
    for (; filtered < end; ++filtered) {
      horizontal_.apply(source.row(filtered), channels, ring_row(filtered), stride);
    }
    size_t count = 0;
    for (int from = start; from < end; ++from) {
      terms[count] = {ring_row(from),
                      vertical_.weights[static_cast<size_t>(y) * vertical_.count + from - start]};
      count += terms[count].weight != 0 ? 1 : 0;
    }
    blend({terms, count}, vertical_.shift, length, out);
    sink.put(y, out_row);
  }
}

}  // namespace headrace::HEADRACE_ISA
