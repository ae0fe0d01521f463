// Samples that are taken from a shard while its bytes go by.
#include <algorithm>
#include <stdexcept>

#include "bindings/bindings.h"
#include "containers/splitter.h"
#include "core/sample_pool.h"

namespace headrace::bindings {
namespace {

// Each row's offset and size.
using RangeTable = nb::ndarray<const int64_t, nb::shape<-1, 2>, nb::device::cpu>;

struct SplitterHandle {
  std::shared_ptr<Splitter> splitter;
  std::shared_ptr<const SampleIndex> parser;  // without one, a sample's image is all its bytes
};

template <class Kind>
SplitterHandle make_splitter(uint64_t offset, const std::optional<IndexHandle>& parser) {
  return {std::make_shared<Kind>(offset), parser ? parser->sample_index : nullptr};
}

// Returns the samples that the piece completes, each as itself or as the cause of its failure;
// their keys, or else their offsets; and what is wrong with the rest of the shard, if anything.
nb::tuple feed(const SplitterHandle& self, const InputArray& piece) {
  const Bytes bytes = as_bytes(piece);
  std::vector<SplitSample> found;
  std::vector<std::variant<StoredSample, std::string>> outcomes;
  std::string damage;
  {
    const WithoutGil without_gil;
    try {
      self.splitter->feed(bytes, found);
    } catch (const SampleFailure& failure) {
      damage = failure.what();
    }
    for (const SplitSample& sample : found) {
      StoredSample stored{sample.content, sample.content.bytes, {}};
      try {
        if (self.parser)
          stored.image = self.parser->unpack(0, sample.content.bytes, stored.features);
        outcomes.emplace_back(std::move(stored));
      } catch (const SampleFailure& failure) {
        outcomes.emplace_back(failure.what());
      }
    }
  }
  nb::list samples;
  nb::list places;
  for (size_t n = 0; n < found.size(); ++n) {
    auto* stored = std::get_if<StoredSample>(&outcomes[n]);
    samples.append(stored != nullptr ? nb::cast(std::move(*stored))
                                     : nb::object(to_bytes(std::get<std::string>(outcomes[n]))));
    places.append(found[n].key.empty() ? nb::cast(found[n].offset)
                                       : nb::object(to_bytes(found[n].key)));
  }
  return nb::make_tuple(samples, places, to_bytes(damage));
}

// A sample for each row. The first column has the images, and the others become features.
std::vector<StoredSample> copy_rows(const std::vector<std::pair<InputArray, RangeTable>>& columns) {
  std::vector<StoredSample> samples(columns.at(0).second.shape(0));
  std::vector<Bytes> data(columns.size());
  for (size_t n = 0; n < columns.size(); ++n) data[n] = as_bytes(columns[n].first);
  const WithoutGil without_gil;
  for (size_t n = 0; n < columns.size(); ++n) {
    const RangeTable& ranges = columns[n].second;
    if (ranges.shape(0) != samples.size()) throw std::invalid_argument("not a value a row");
    for (size_t row = 0; row < samples.size(); ++row) {
      const Range range{static_cast<uint64_t>(ranges(row, 0)),
                        static_cast<uint64_t>(ranges(row, 1))};
      if (range.offset > data[n].size() || range.size > data[n].size() - range.offset) {
        throw std::out_of_range("a value lies outside its column");
      }
      const Bytes value = data[n].subspan(range.offset, range.size);
      StoredSample& sample = samples[row];
      if (n > 0) {
        add_value(sample.features, value);
        continue;
      }
      const std::shared_ptr<uint8_t> copy = pooled_bytes(value.size());
      std::ranges::copy(value, copy.get());
      sample.content = {{copy.get(), value.size()}, copy};
      sample.image = sample.content.bytes;
    }
  }
  return samples;
}

}  // namespace

void bind_splitters(nb::module_& module) {
  nb::class_<SplitterHandle>(module, "Splitter")
      .def("feed", feed)
      .def_prop_ro("repeats", [](const SplitterHandle& self) { return self.splitter->repeats(); });
  module.def("tar_splitter", make_splitter<TarSplitter>, "offset"_a, "parser"_a.none());
  module.def("record_splitter", make_splitter<RecordSplitter>, "offset"_a, "parser"_a.none());
  module.def("copy_rows", copy_rows);
}

}  // namespace headrace::bindings
