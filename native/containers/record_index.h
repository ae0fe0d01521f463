// The examples in some TFRecord files.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "containers/example.h"
#include "containers/sample_index.h"

namespace headrace {

// What is wanted under a key: a feature's values, or a feature list's values or step sizes.
enum class FeaturePart : uint8_t { values, step_values, step_sizes };

// One feature that becomes a field, and what each record must have there.
struct WantedFeature {
  std::string key;
  FeatureKind kind = FeatureKind::ints;  // floats may also come as integers
  size_t count = 0;                      // 0 for a list of any length
  bool optional = false;
  std::string dtype;  // the type whose range is `lowest` to `highest`
  double lowest = -1e300;
  double highest = 1e300;
  FeaturePart part = FeaturePart::values;
};

struct RecordSchema {
  std::string image;
  std::vector<WantedFeature> fields;
  // Makes unknown features an error. Set if `fields` was inferred from only some of the records.
  bool refuses_others = false;

  // Returns the image, without copying it. Throws SampleFailure.
  Bytes parse(Bytes payload, Features& features) const;
};

// Some fields of a record, without its image. Throws SampleFailure.
Features read_features(const Example& example, std::span<const WantedFeature> fields);

class RecordIndex final : public SequentialIndex {
 public:
  explicit RecordIndex(RecordSchema schema) : schema_(std::move(schema)) {}
  Input unpack(size_t number, Bytes bytes, Features& features) const override;

 private:
  RecordSchema schema_;
};

}  // namespace headrace
