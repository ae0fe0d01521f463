#include "containers/splitter.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "containers/records.h"
#include "core/errors.h"
#include "core/sample_pool.h"

namespace headrace {

void Splitter::feed(Bytes piece, std::vector<SplitSample>& samples) {
  piece_ = piece;
  while (std::optional<End> end = next_end(piece.empty())) {
    const Range range{start_, end->offset - start_};
    auto memory = pooled_bytes(range.size);
    copy(range, memory.get());
    samples.push_back({{{memory.get(), range.size}, memory}, start_, std::move(end->key)});
    start_ = end->offset;
  }
  const uint64_t kept_before = piece_start_ - std::min(start_, piece_start_);
  const Bytes rest = piece.last(size() - start_ - kept_before);
  before_.erase(before_.begin(), before_.end() - static_cast<ptrdiff_t>(kept_before));
  before_.insert(before_.end(), rest.begin(), rest.end());
  piece_start_ = size();
  piece_ = {};
}

void Splitter::copy(Range range, uint8_t* to) const {
  const uint64_t ahead = piece_start_ - std::min(range.offset, piece_start_);
  const uint64_t early = std::min(ahead, range.size);
  to = std::ranges::copy(Bytes(before_).last(ahead).first(early), to).out;
  if (early < range.size) {
    std::ranges::copy(piece_.subspan(range.offset + early - piece_start_, range.size - early), to);
  }
}

Bytes Splitter::read(Range range) {
  if (range.offset >= piece_start_) return piece_.subspan(range.offset - piece_start_, range.size);
  joined_.resize(range.size);
  copy(range, joined_.data());
  return joined_;
}

TarSplitter::TarSplitter(uint64_t offset)
    : Splitter(offset), reader_([this](Range range) { return read(range); }, offset, offset) {}

std::optional<Splitter::End> TarSplitter::next_end(bool is_last) {
  reader_.grow(size(), is_last);
  while (std::optional<Member> member = reader_.next()) {
    std::optional<End> ended;
    if (current_ && current_->key != member->key) {
      ended = std::move(current_);
      repeats_ += count_repeats(extensions_);
      extensions_.clear();
    }
    check_sample_size(member->key, reader_.offset() - (ended ? ended->offset : start()));
    current_ = {reader_.offset(), std::move(member->key)};
    extensions_.push_back(std::move(member->extension));
    if (ended) return ended;
  }
  check_sample_size(current_ ? current_->key : "", size() - start());
  if (!is_last) return std::nullopt;
  // Without the end mark, nothing shows that the last sample has all its members.
  if (!reader_.passed_end_mark()) fail_as_cut_off(current_ ? &current_->key : nullptr);
  repeats_ += count_repeats(extensions_);
  extensions_.clear();
  return std::exchange(current_, std::nullopt);
}

std::optional<Splitter::End> RecordSplitter::next_end(bool is_last) {
  const uint64_t left = size() - start();
  if (left == 0 || (left < kRecordHeader && !is_last)) return std::nullopt;
  const Bytes header = read({start(), std::min<uint64_t>(left, kRecordHeader)});
  const uint64_t record = record_size(header, start(), is_last ? left : UINT64_MAX);
  if (record > left) return std::nullopt;
  return End{start() + record, ""};
}

}  // namespace headrace
