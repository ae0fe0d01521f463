#include "containers/small_features.h"

#include "containers/example.h"

namespace headrace {
namespace {

constexpr size_t kLargestKept = 1 << 10;

// Writes a protobuf field that has a length.
void append_field(uint8_t number, Bytes value, std::vector<uint8_t>& message) {
  message.push_back(number << 3 | 2);
  size_t size = value.size();
  for (; size >= 0x80; size >>= 7) message.push_back(size | 0x80);
  message.push_back(size);
  message.insert(message.end(), value.begin(), value.end());
}

}  // namespace

void SmallFeatures::add(Bytes payload) {
  const Example example(payload);
  for (const Section section : {Section::features, Section::feature_lists}) {
    std::vector<uint8_t> entries;
    example.for_each_entry(section, [&](const Example::Entry& entry) {
      const FeatureSummary summary = section == Section::features
                                         ? example.summary(entry.bytes, 1)
                                         : example.steps_summary(entry.bytes);
      if (summary.kind == FeatureKind::bytes && entry.bytes.size() > kLargestKept) {
        left_out.emplace(entry.key);
      } else {
        append_field(1, entry.bytes, entries);
      }
    });
    append_field(static_cast<uint8_t>(section), entries, payloads);
  }
  ends.push_back(static_cast<int64_t>(payloads.size()));
}

}  // namespace headrace
