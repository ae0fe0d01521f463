// Parses a tf.train.Example or SequenceExample without copying it, by protobuf's rules.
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

// The values are protobuf's field numbers, and also the indices of the Values variant.
enum class FeatureKind : uint8_t { none, bytes, floats, ints };

// The values are protobuf's field numbers.
enum class Section : uint8_t { features = 1, feature_lists };

// Called with bytes before the parser looks at them, so that a record can be read on demand.
using Pager = std::function<void(Bytes)>;

struct FeatureSummary {
  FeatureKind kind = FeatureKind::none;
  size_t count = 0;
  Bytes first;  // of a list of bytes
};

size_t count_of(const Values& values);

// The contents of a feature list. "Step" is TensorFlow's word for one element of the sequence.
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

  // With a pager, only the parts that have been paged in may be read.
  Bytes payload() const { return payload_; }
  // Visits entries in their stored order. If a key repeats, its last entry is the one that counts.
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
