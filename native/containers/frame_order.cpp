#include "containers/frame_order.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/unaligned.h"

namespace headrace {
namespace {

// A box's rows of big-endian numbers, which follow its version and their count.
class Rows {
 public:
  Rows(Bytes box, size_t columns) : box_(box), columns_(columns) {
    if (box.size() < 8) return;
    size_ = std::min<size_t>(static_cast<uint32_t>(number(4)), (box.size() - 8) / (4 * columns));
  }
  size_t size() const { return size_; }
  int32_t at(size_t row, size_t column) const { return number(8 + 4 * (row * columns_ + column)); }

 private:
  int32_t number(size_t byte) const {
    return static_cast<int32_t>(__builtin_bswap32(read_as<uint32_t>(&box_[byte])));
  }

  Bytes box_;
  size_t columns_;
  size_t size_ = 0;
};

// Calls `visit(packet, value)` for rows of (packets, value). Returns whether they cover `count`.
template <class Visit>
bool expand(Bytes box, size_t count, const Visit& visit) {
  const Rows rows(box, 2);
  size_t packet = 0;
  for (size_t row = 0; row < rows.size(); ++row) {
    const auto repeats = static_cast<uint32_t>(rows.at(row, 0));
    if (repeats > count - packet) return false;
    for (const size_t end = packet + repeats; packet < end; ++packet)
      visit(packet, rows.at(row, 1));
  }
  return packet == count;
}

}  // namespace

std::optional<Mp4Packets> read_mp4_packets(Bytes stts, std::optional<Bytes> ctts, Bytes stss,
                                           size_t count) {
  Mp4Packets packets;
  std::vector<int64_t>& times = packets.times;
  times.resize(count);
  int64_t now = 0;
  const auto advance = [&](size_t packet, int32_t duration) {
    packets.last_decoding_time = times[packet] = std::exchange(now, now + duration);
  };
  const auto delay = [&](size_t packet, int32_t ticks) { times[packet] += ticks; };
  if (!expand(stts, count, advance) || (ctts && !expand(*ctts, count, delay))) return std::nullopt;
  const Rows keys(stss, 1);
  for (size_t row = 0; row < keys.size(); ++row) {
    const int64_t key = int64_t{keys.at(row, 0)} - 1;
    const int64_t previous = packets.keys.empty() ? -1 : packets.keys.back();
    if (key <= previous || std::cmp_greater_equal(key, count)) return std::nullopt;
    packets.keys.push_back(key);
  }
  if (packets.keys.empty()) return std::nullopt;
  const auto [earliest, latest] = std::ranges::minmax_element(times);
  packets.earliest = earliest - times.begin();
  packets.latest = latest - times.begin();
  return packets;
}

std::optional<FrameOrder> order_frames(std::span<const int64_t> times,
                                       std::span<const int64_t> keys,
                                       std::span<const int64_t> hidden) {
  const auto time_of = [&](int64_t packet) { return times[packet]; };
  if (keys.empty() || keys.front() < 0 || std::cmp_greater_equal(keys.back(), times.size()) ||
      !std::ranges::is_sorted(keys) || !std::ranges::is_sorted(keys, {}, time_of)) {
    return std::nullopt;
  }
  FrameOrder order;
  std::vector<int64_t>& packets = order.packets;
  packets.resize(times.size());
  std::iota(packets.begin(), packets.end(), 0);
  std::ranges::sort(packets, {}, time_of);
  if (std::ranges::adjacent_find(packets, {}, time_of) != packets.end()) return std::nullopt;
  std::erase_if(packets,
                [&](int64_t packet) { return std::ranges::binary_search(hidden, packet); });
  if (packets.empty()) return std::nullopt;

  for (const int64_t packet : packets) {
    // In an open group, the frames that are shown before their keyframe need the one before that.
    const auto later = std::min(std::ranges::upper_bound(keys, packet),
                                std::ranges::upper_bound(keys, times[packet], {}, time_of));
    if (later == keys.begin()) order.early.push_back(packet);
    order.starts.push_back(later == keys.begin() ? 0 : *(later - 1));
  }
  return order;
}

}  // namespace headrace
