#include "codecs/jpeg/bitstream.h"

#include <utility>

namespace headrace::HEADRACE_ISA {
namespace {

constexpr size_t kLongestScan = size_t{500} << 20;  // so that bit positions fit 32 bits

// Copies whole vectors of coded bytes while they have no marker. A stuffed zero comes about every
// 256 bytes, too irregularly to branch on, but only AVX-512 can drop it without.
inline void copy_without_branches([[maybe_unused]] const uint8_t*& in,
                                  [[maybe_unused]] const uint8_t* end,
                                  [[maybe_unused]] uint8_t*& out) {
#if HEADRACE_VECTOR_BYTES == 64
  uint64_t starts_stuffed = 0;
  for (; end - in > kVectorBytes; in += kVectorBytes) {
    const auto bytes = load<I64>(in);
    const uint64_t escapes = _mm512_cmpeq_epi8_mask(bytes, ~I64{});
    if ((escapes & _mm512_test_epi8_mask(load<I64>(in + 1), ~I64{})) != 0) break;
    const uint64_t kept = ~(escapes << 1 | std::exchange(starts_stuffed, escapes >> 63));
    store(out, _mm512_mask_compress_epi8(bytes, kept, bytes));
    out += std::popcount(kept);
  }
  in += starts_stuffed;
#endif
}

// Copies coded bytes up to the next marker, and returns the marker's code.
uint8_t copy_to_marker(const uint8_t*& from, const uint8_t* end, uint8_t*& to) {
  const uint8_t* in = from;
  uint8_t* out = to;
  copy_without_branches(in, end, out);
  do {
    int plain = kVectorBytes;
    while (plain == kVectorBytes && end - in >= kVectorBytes) {
      const auto bytes = load<U8>(in);
      store(out, bytes);
      plain = find_byte(bytes, 0xFF);
      if (plain != kVectorBytes) {
        in += plain;
        out += plain;
        break;
      }
      in += kVectorBytes;
      out += kVectorBytes;
    }
    while (in < end && *in != 0xFF) *out++ = *in++;
    if (end - in < 2) throw Declined("cut-off JPEG");
    *out++ = 0xFF;
    in += 2;
  } while (in[-1] == 0);
  while (in[-1] == 0xFF && in < end) ++in;  // fill bytes may precede a marker
  from = in;
  to = out - 1;
  return in[-1];
}

}  // namespace

void Bitstream::unstuff(const jpeg::ScanHeader& scan) {
  if (scan.data.size() > kLongestScan) throw Declined("JPEG over 500 MB");
  const auto intervals = divide_up(scan.blocks(), scan.interval_blocks);
  const uint8_t* in = scan.data.data();
  const uint8_t* end = in + scan.data.size();
  uint8_t* out = bytes_.reserve(scan.data.size() + kPadding);
  boundaries_.assign(1, 0);
  for (size_t interval = 0; interval < intervals; ++interval) {
    const int expected = interval + 1 < intervals
                             ? jpeg::kFirstRestart + static_cast<int>(interval % 8)
                             : scan.end_marker;
    if (copy_to_marker(in, end, out) != expected) throw Declined("JPEG with a misplaced marker");
    boundaries_.push_back(static_cast<uint32_t>(out - data()) * 8);
  }
  std::memset(out, 0, kPadding);
}

}  // namespace headrace::HEADRACE_ISA
