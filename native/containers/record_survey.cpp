#include "containers/record_survey.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "containers/paged_record.h"
#include "containers/records.h"
#include "core/errors.h"
#include "io/file.h"

namespace headrace {
namespace {

constexpr int64_t kSmallRecord = 8 << 10;  // reading only its keys would save nothing
constexpr int64_t kWindow = 256 << 10;     // small records are read together

template <class Tally>
auto& count_of_form(Tally& tally, const FeatureSummary& summary) {
  return tally.forms[static_cast<size_t>(summary.kind)][std::min<size_t>(summary.count, 2)];
}

template <class Map>
auto& find_or_add(Map& map, std::string_view key) {
  const auto found = map.find(key);
  return found != map.end() ? found->second : map[std::string(key)];
}

}  // namespace

void RecordSurvey::add_record(Bytes record) {
  check_payload_crc(record);
  add(Example(record_payload(record)), [] {});
}

size_t RecordSurvey::add_file(int descriptor, std::span<const int64_t> ends, bool whole) {
  PagedRecord paged(descriptor);
  std::vector<uint8_t> window(kWindow);
  int64_t window_start = 0;
  int64_t window_end = 0;
  size_t ignored = 0;
  for (size_t n = 0; n < ends.size(); ++n) {
    const int64_t start = n == 0 ? 0 : ends[n - 1];
    const auto size = static_cast<size_t>(ends[n] - start);
    if (size <= kSmallRecord && ends[n] > window_end) {
      size_t last = n;
      while (last + 1 < ends.size() && ends[last + 1] - ends[last] <= kSmallRecord &&
             ends[last + 1] - start <= kWindow) {
        ++last;
      }
      const std::span room(window.data(), static_cast<size_t>(ends[last] - start));
      if (read_at(descriptor, room, start) < room.size()) throw SampleFailure("it has shrunk");
      window_start = start;
      window_end = ends[last];
    }
    try {
      if (size <= kSmallRecord) {
        add_record(Bytes(window).subspan(start - window_start, size));
      } else {
        paged.move_to({static_cast<uint64_t>(start), size});
        if (whole) paged.check_crc();
        add(paged.example(), [&] { paged.check_crc(); });
      }
    } catch (const SampleFailure&) {
      ++ignored;
    }
  }
  return ignored;
}

void RecordSurvey::add(const Example& example, const std::function<void()>& check_crc) {
  describe(example);
  if (features_.empty()) return;
  const auto size = [](const Feature& feature) { return feature.summary.first.size(); };
  const Feature& largest = *std::ranges::max_element(features_, {}, size);
  const std::string_view name = size(largest) > 0 ? largest.key : "";
  const auto known = groups_.find(name);
  if (known == groups_.end() || !is_usual(known->second)) check_crc();

  Group& group = find_or_add(groups_, name);
  ++group.records;
  group.keys_in_all = 0;
  for (const Feature& feature : features_) {
    Tally& tally = find_or_add(group.sections[feature.section], feature.key);
    ++count_of_form(tally, feature.summary);
    if (++tally.records == group.records) ++group.keys_in_all;
  }
}

void RecordSurvey::describe(const Example& example) {
  features_.clear();
  example.for_each_entry(Section::features, [&](const Example::Entry& entry) {
    features_.push_back({0, entry.key, features_.size(), example.summary(entry.bytes, 2)});
  });
  example.for_each_entry(Section::feature_lists, [&](const Example::Entry& entry) {
    features_.push_back({1, entry.key, features_.size(), example.steps_summary(entry.bytes)});
  });
  // If a key repeats, its last entry counts. That one sorts first, because unique keeps the first.
  const auto name = [](const Feature& feature) { return std::pair(feature.section, feature.key); };
  std::ranges::sort(features_, {}, [](const Feature& feature) {
    return std::tuple(feature.section, feature.key, SIZE_MAX - feature.position);
  });
  features_.erase(std::ranges::unique(features_, {}, name).begin(), features_.end());
}

// Whether the current record has only forms seen before, and every key that all others had.
bool RecordSurvey::is_usual(const Group& group) const {
  size_t keys_in_all = 0;
  for (const Feature& feature : features_) {
    const auto& tallies = group.sections[feature.section];
    const auto found = tallies.find(feature.key);
    if (found == tallies.end() || count_of_form(found->second, feature.summary) == 0) return false;
    if (found->second.records == group.records) ++keys_in_all;
  }
  return keys_in_all == group.keys_in_all;
}

}  // namespace headrace
