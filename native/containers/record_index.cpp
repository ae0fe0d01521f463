#include "containers/record_index.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <utility>

#include "containers/records.h"
#include "core/errors.h"

namespace headrace {
namespace {

constexpr std::array kKindNames = {"nothing", "bytes", "floats", "integers"};

[[noreturn]] void fail(const std::string& key, const std::string& cause) {
  throw SampleFailure("its feature '" + key + "' " + cause);
}

template <class Number>
void check_range(const Values& values, const WantedFeature& wanted) {
  const auto* numbers = std::get_if<std::vector<Number>>(&values);
  if (numbers == nullptr) return;
  for (const Number number : *numbers) {
    const auto value = static_cast<double>(number);
    if (std::isfinite(value) && (value < wanted.lowest || value > wanted.highest)) {
      fail(wanted.key, "has " + std::to_string(number) + ", which does not fit " + wanted.dtype);
    }
  }
}

// An empty feature counts as a missing one.
Values checked(Values values, const WantedFeature& wanted) {
  const size_t count = count_of(values);
  if (count == 0) {
    if (wanted.optional) return {};
    fail(wanted.key,
         "is missing or empty: give it a Field(default=...), or leave it out of fields=");
  }
  const auto kind = static_cast<FeatureKind>(values.index());
  if (kind != wanted.kind && (kind != FeatureKind::ints || wanted.kind != FeatureKind::floats)) {
    const bool are_numbers = kind != FeatureKind::bytes && wanted.kind != FeatureKind::bytes;
    fail(wanted.key, std::string("holds ") + kKindNames[values.index()] + ", not " +
                         kKindNames[static_cast<size_t>(wanted.kind)] +
                         (are_numbers ? ": ask for both with Field(dtype=float)" : ""));
  }
  if (wanted.count > 0 && count != wanted.count) {
    fail(wanted.key, "has " + std::to_string(count) + " values, not " +
                         std::to_string(wanted.count) +
                         ": ask for a list of any length with Field(dtype=list)");
  }
  check_range<int64_t>(values, wanted);
  check_range<float>(values, wanted);
  return values;
}

Section section_of(const WantedFeature& wanted) {
  return wanted.part == FeaturePart::values ? Section::features : Section::feature_lists;
}

// Stores an entry's values for each field that wants them. Returns whether any does.
bool take(const Example& example, Section section, const Example::Entry& entry,
          std::span<const WantedFeature> fields, Features& features) {
  bool taken = false;
  std::optional<Steps> steps;
  for (size_t n = 0; n < fields.size(); ++n) {
    if (entry.key != fields[n].key || section != section_of(fields[n])) continue;
    taken = true;
    if (section == Section::features) {
      features[n] = example.values(entry.bytes);
      continue;
    }
    if (!steps) steps = example.steps(entry.bytes);
    features[n] = fields[n].part == FeaturePart::step_sizes ? Values(steps->sizes) : steps->values;
  }
  return taken;
}

bool wants_lists(std::span<const WantedFeature> fields) {
  return std::ranges::find(fields, Section::feature_lists, section_of) != fields.end();
}

void check_all(std::span<const WantedFeature> fields, Features& features) {
  for (size_t n = 0; n < fields.size(); ++n) {
    features[n] = checked(std::move(features[n]), fields[n]);
  }
}

}  // namespace

Bytes RecordSchema::parse(Bytes payload, Features& features) const {
  const Example example(payload);
  FeatureSummary found;
  features.assign(fields.size(), {});
  const auto read = [&](Section section) {
    example.for_each_entry(section, [&](const Example::Entry& entry) {
      const bool is_image = section == Section::features && entry.key == image;
      if (is_image) found = example.summary(entry.bytes);
      if (!take(example, section, entry, fields, features) && !is_image && refuses_others) {
        fail(std::string(entry.key),
             "is in none of the records that were sampled on opening: name the fields to read "
             "with fields=, and this one with a Field(default=...) if it is wanted");
      }
    });
  };
  read(Section::features);
  if (refuses_others || wants_lists(fields)) read(Section::feature_lists);
  if (found.count == 0 || (found.kind == FeatureKind::bytes && found.first.empty())) {
    fail(image, "is missing or empty");
  }
  if (found.kind != FeatureKind::bytes || found.count > 1) fail(image, "is not one image's bytes");
  check_all(fields, features);
  return found.first;
}

Features read_features(const Example& example, std::span<const WantedFeature> fields) {
  Features features(fields.size());
  const auto read = [&](Section section) {
    example.for_each_entry(section, [&](const Example::Entry& entry) {
      take(example, section, entry, fields, features);
    });
  };
  read(Section::features);
  if (wants_lists(fields)) read(Section::feature_lists);
  check_all(fields, features);
  return features;
}

Input RecordIndex::unpack(size_t /*number*/, Bytes bytes, Features& features) const {
  check_payload_crc(bytes);
  return schema_.parse(record_payload(bytes), features);
}

}  // namespace headrace
