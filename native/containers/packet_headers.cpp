#include "containers/packet_headers.h"

#include <algorithm>
#include <array>

#include "core/unaligned.h"

namespace headrace {
namespace {

// A slice never has three zeros in a row. VP9 has no such rule, but even its blank frames have only
// a few.
constexpr size_t kHoleWords = 2;
constexpr size_t kVp9HoleWords = 15;  // any 128 bytes hold as many

// Zeros at the end may be padding.
bool has_zeros(Bytes data, size_t words) {
  while (!data.empty() && data.back() == 0) data = data.first(data.size() - 1);
  size_t run = 0;
  for (size_t at = 0; at + sizeof(uint64_t) <= data.size() && run < words; at += sizeof(uint64_t)) {
    run = read_as<uint64_t>(&data[at]) == 0 ? run + 1 : 0;
  }
  return run == words;
}

}  // namespace

PacketHeaders::PacketHeaders(std::string_view codec, Bytes configuration) {
  // In AVI, units have start codes in place of lengths, and are not looked at.
  const auto has_lengths = [&](size_t at) {
    if (configuration.size() <= at || configuration[0] != 1) return false;
    length_bytes_ = (configuration[at] & 3) + 1;
    return true;
  };
  if (codec == "vp9") syntax_ = Syntax::vp9;
  if (codec == "mpeg4") syntax_ = Syntax::mpeg4;
  if (codec == "h264" && has_lengths(4)) syntax_ = Syntax::h264;
  if (codec == "hevc" && has_lengths(21)) {
    syntax_ = Syntax::hevc;
    top_layer_ = configuration[21] >> 3 & 7;
  }
}

bool PacketHeaders::is_disposable(Bytes packet) const {
  if (syntax_ == Syntax::mpeg4) {
    constexpr std::array<uint8_t, 4> kPictureStart{0, 0, 1, 0xB6};
    constexpr int kBidirectional = 2;
    return packet.size() > 4 && std::ranges::equal(packet.first(4), kPictureStart) &&
           packet[4] >> 6 == kBidirectional;
  }
  bool has_slice = false;
  while (length_bytes_ > 0 && !packet.empty()) {
    const Unit unit = kind_of(take_unit(packet));
    if (unit == Unit::other || unit == Unit::slice) return false;
    has_slice |= unit == Unit::unreferenced_slice;
  }
  return has_slice;
}

bool PacketHeaders::is_doubtful_start(Bytes packet) const {
  while (length_bytes_ > 0 && !packet.empty()) {
    const Bytes unit = take_unit(packet);
    if (kind_of(unit) < Unit::slice) continue;
    // Only an IDR picture is certain in H.264, and any random access point in HEVC.
    return syntax_ == Syntax::h264 ? (unit[0] & 31) != 5 : unit[0] >> 1 < 16;
  }
  return length_bytes_ > 0;
}

bool PacketHeaders::has_hole(Bytes packet) const {
  if (syntax_ == Syntax::vp9) return has_zeros(packet, kVp9HoleWords);
  while (length_bytes_ > 0 && !packet.empty()) {
    const Bytes unit = take_unit(packet);
    if (kind_of(unit) >= Unit::slice && has_zeros(unit, kHoleWords)) return true;
  }
  return false;
}

Bytes PacketHeaders::take_unit(Bytes& rest) const {
  size_t length = 0;
  for (const uint8_t byte : rest.first(std::min(length_bytes_, rest.size()))) {
    length = length << 8 | byte;
  }
  if (length_bytes_ + length > rest.size()) return rest = {};
  const Bytes unit = rest.subspan(length_bytes_, length);
  rest = rest.subspan(length_bytes_ + length);
  return unit;
}

// The numbers are those of table 7-1 in both standards.
PacketHeaders::Unit PacketHeaders::kind_of(Bytes unit) const {
  if (unit.size() < 2) return Unit::other;
  if (syntax_ == Syntax::h264) {
    if (unit[0] == 1) return Unit::unreferenced_slice;  // its nal_ref_idc is 0 too
    const int type = unit[0] & 31;
    if (type == 1 || type == 5) return Unit::slice;
    return type == 6 || type == 9 || type == 12 ? Unit::extra : Unit::other;
  }
  const int type = unit[0] >> 1;
  if (type <= 8 && type % 2 == 0 && unit[1] == top_layer_) return Unit::unreferenced_slice;
  if (type < 32) return Unit::slice;
  return type == 35 || (type >= 38 && type <= 40) || type == 62 ? Unit::extra : Unit::other;
}

}  // namespace headrace
