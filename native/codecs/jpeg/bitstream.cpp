#include "codecs/jpeg/bitstream.h"

namespace headrace::HEADRACE_ISA {
namespace {

constexpr size_t kLongestScan = size_t{500} << 20;  // so that bit positions fit 32 bits

// Copies coded bytes up to the next marker, and returns the marker's code.
uint8_t copy_to_marker(const uint8_t*& from, const uint8_t* end, uint8_t*& to) {
  const uint8_t* in = from;
  uint8_t* out = to;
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
