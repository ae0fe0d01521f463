// Parses a tf.train.Example or SequenceExample where it lies, by protobuf's rules.
//
//     Example          { Features features = 1 }
//     SequenceExample  { Features context = 1; FeatureLists feature_lists = 2 }
//     Features         { map<string, Feature> feature = 1 }
//     FeatureLists     { map<string, FeatureList> feature_list = 1 }
//     FeatureList      { repeated Feature feature = 1 }, one for each step of the sequence
//     Feature          { oneof { BytesList = 1, FloatList = 2, Int64List = 3 } }
//     BytesList, FloatList, Int64List  { repeated value = 1 }
#pragma once

#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "containers/sample_index.h"
#include "core/image.h"

namespace headrace {

// As protobuf numbers them, and as Values orders them.
enum class FeatureKind : uint8_t { none, bytes, floats, ints };

// As protobuf numbers them.
enum class Section : uint8_t { features = 1, feature_lists };

// Is told of bytes before they are looked at, for a record that is read only as far as needed.
using Pager = std::function<void(Bytes)>;

struct FeatureSummary {
  FeatureKind kind = FeatureKind::none;
  size_t count = 0;
  Bytes first;  // of a list of bytes
};

size_t count_of(const Values& values);

// Of a feature list.
struct Steps {
  Values values;  // of all the steps, end to end
  std::vector<int64_t> sizes;
};

// Every method throws SampleFailure for a malformed message.
class Example {
 public:
  struct Entry {
    std::string_view key;
    Bytes bytes;
  };

  explicit Example(Bytes payload, const Pager* pager = nullptr)
      : payload_(payload), pager_(pager) {}

  // In the stored order. Of entries with one key, the last counts.
  void for_each_entry(Section section, const std::function<void(const Entry&)>& visit) const;
  // It may stop counting at `most` values, which leaves the rest of a long list unread.
  FeatureSummary summary(Bytes entry, size_t most = SIZE_MAX) const;
  Values values(Bytes entry) const;

  // These two take an entry of the feature lists. The summary's count is 0 without steps, 1 if
  // every step has one value, and otherwise 2.
  FeatureSummary steps_summary(Bytes entry) const;
  Steps steps(Bytes entry) const;

 private:
  Bytes payload_;
  const Pager* pager_;
};

}  // namespace headrace
