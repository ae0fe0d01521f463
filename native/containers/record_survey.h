// Counts which features some records have, since an Example has no schema.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "containers/example.h"

namespace headrace {

// Damaged and malformed records are ignored.
class RecordSurvey {
 public:
  struct Tally {
    size_t records = 0;
    // By FeatureKind, and then by the number of values: none, one or several.
    std::array<std::array<size_t, 3>, 4> forms{};
  };

  // The records whose largest bytes feature has the same key. Which feature is the image is not
  // known yet, and this grouping lets the caller leave out the records that lack it.
  struct Group {
    size_t records = 0;
    size_t keys_in_all = 0;  // how many keys every record of the group has
    std::array<std::map<std::string, Tally, std::less<>>, 2> sections;  // features, feature lists
  };
  using Groups = std::map<std::string, Group, std::less<>>;

  // Throws SampleFailure if the record is damaged or malformed.
  void add_record(Bytes record);
  // `ends` has the offset after each record. Returns how many it ignored. Of large records it reads
  // only the pages with keys, unless `whole` has it check every CRC. Throws SampleFailure.
  size_t add_file(int descriptor, std::span<const int64_t> ends, bool whole);

  const Groups& groups() const { return groups_; }

 private:
  struct Feature {
    size_t section;
    std::string_view key;
    size_t position;  // in the stored order
    FeatureSummary summary;
  };

  // Calls `check_crc` before it counts a record that differs from all the earlier ones.
  void add(const Example& example, const std::function<void()>& check_crc);
  void describe(const Example& example);
  bool is_usual(const Group& group) const;

  Groups groups_;
  std::vector<Feature> features_;  // of the current record
};

}  // namespace headrace
