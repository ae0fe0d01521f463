// Parses a tf.train.Example where it lies, by protobuf's rules.
//
//     Example  { Features features = 1 }
//     Features { map<string, Feature> feature = 1 }
//     Feature  { oneof { BytesList = 1, FloatList = 2, Int64List = 3 } }, each { repeated value = 1
//     }
#pragma once

#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "core/image.h"
#include "formats/catalog.h"

namespace headrace {

// As protobuf numbers them, and as Values orders them.
enum class FeatureKind : uint8_t { none, bytes, floats, ints };

// Is told of bytes before they are looked at, for a record that is read only as far as needed.
using Pager = std::function<void(Bytes)>;

struct FeatureSummary {
  FeatureKind kind = FeatureKind::none;
  size_t count = 0;
  Bytes first;  // of a list of bytes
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
  void for_each_entry(const std::function<void(const Entry&)>& visit) const;
  FeatureSummary summary(Bytes entry) const;
  Values values(Bytes entry) const;

 private:
  Bytes payload_;
  const Pager* pager_;
};

}  // namespace headrace
