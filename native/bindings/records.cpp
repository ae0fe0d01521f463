// TFRecord files, and the features that are read from them.
#include "containers/records.h"

#include <stdexcept>
#include <utility>

#include "bindings/bindings.h"
#include "containers/crc32c.h"
#include "containers/paged_record.h"
#include "containers/record_index.h"
#include "containers/record_survey.h"
#include "containers/small_features.h"
#include "core/errors.h"

namespace headrace::bindings {
namespace {

// Text that is not UTF-8 keeps its bytes, as Python does for file names.
nb::object to_text(std::string_view text) {
  PyObject* object =
      PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "surrogateescape");
  if (object == nullptr) throw nb::python_error();
  return nb::steal(object);
}

// Calls `add` for the values of one field in all rows, and returns how many each row has.
template <class Value, class Add>
nb::object gather(const FeatureRows& self, size_t field, Add add) {
  std::vector<int64_t> counts(self.rows.size());
  for (size_t row = 0; row < counts.size(); ++row) {
    if (const auto* values = std::get_if<std::vector<Value>>(&self.rows[row].at(field))) {
      for (const Value& value : *values) add(value);
      counts[row] = static_cast<int64_t>(values->size());
    }
  }
  return to_array(counts);
}

template <class Number>
nb::tuple numbers(const FeatureRows& self, size_t field) {
  std::vector<Number> values;
  values.reserve(self.rows.size());
  const auto counts = gather<Number>(self, field, [&](Number value) { values.push_back(value); });
  return nb::make_tuple(to_array(values), counts);
}

nb::tuple strings(const FeatureRows& self, size_t field, bool as_text) {
  nb::list values;
  const auto counts = gather<std::string>(self, field, [&](const std::string& value) {
    values.append(as_text ? to_text(value) : nb::object(nb::bytes(value.data(), value.size())));
  });
  return nb::make_tuple(values, counts);
}

FeatureRows take(const FeatureRows& self, const Indices& rows) {
  FeatureRows taken;
  taken.rows.reserve(rows.size());
  for (const int64_t row : to_span(rows)) taken.rows.push_back(self.rows.at(row));
  return taken;
}

// Each key's kind, number of values, and first value if that is bytes.
nb::dict describe_record(const InputArray& record) {
  check_payload_crc(as_bytes(record));
  const Example example(record_payload(as_bytes(record)));
  nb::dict described;
  example.for_each_entry(Section::features, [&](const Example::Entry& entry) {
    const auto [kind, count, first] = example.summary(entry.bytes);
    described[to_text(entry.key)] =
        nb::make_tuple(kind, count, nb::bytes(first.data(), first.size()));
  });
  return described;
}

// For each group, its number of records and its rows of (key, whether it is a feature list, kind,
// values up to 2, records).
nb::list survey_groups(const RecordSurvey& survey) {
  nb::list groups;
  for (const auto& [name, group] : survey.groups()) {
    nb::list rows;
    for (size_t section = 0; section < group.sections.size(); ++section) {
      for (const auto& [key, tally] : group.sections[section]) {
        for (size_t kind = 0; kind < tally.forms.size(); ++kind) {
          for (size_t count = 0; count < tally.forms[kind].size(); ++count) {
            if (const size_t records = tally.forms[kind][count]) {
              rows.append(nb::make_tuple(to_text(key), section == 1, kind, count, records));
            }
          }
        }
      }
    }
    groups.append(nb::make_tuple(to_text(name), group.records, rows));
  }
  return groups;
}

// Stops at the first record that fails, and returns the cause with the rows before it. Only
// records of up to `checked_size` bytes are read whole, to check their CRCs.
std::pair<FeatureRows, std::string> read_column(int descriptor, const Indices& starts,
                                                const Indices& ends,
                                                const std::vector<WantedFeature>& wanted,
                                                uint64_t checked_size) {
  const WithoutGil without_gil;
  FeatureRows read;
  PagedRecord record(descriptor);
  try {
    for (size_t n = 0; n < std::min(starts.size(), ends.size()); ++n) {
      const auto size = static_cast<uint64_t>(ends(n) - starts(n));
      record.move_to({static_cast<uint64_t>(starts(n)), size});
      if (size <= checked_size) record.check_crc();
      read.rows.push_back(read_features(record.example(), wanted));
    }
  } catch (const SampleFailure& failure) {
    return {std::move(read), failure.what()};
  }
  return {std::move(read), ""};
}

// Returns the payloads end to end, their ends, and the keys that were left out.
nb::tuple small_features(int descriptor, const Indices& ends) {
  SmallFeatures small;
  {
    const WithoutGil without_gil;
    PagedRecord record(descriptor);
    for (uint64_t start = 0; const uint64_t end : to_span(ends)) {
      record.move_to({start, end - start});
      record.check_crc();
      small.add(record.example().payload());
      start = end;
    }
  }
  nb::list left_out;
  for (const std::string& key : small.left_out) left_out.append(to_text(key));
  return nb::make_tuple(to_bytes(Bytes(small.payloads)), to_array(small.ends), left_out);
}

// As read_column, from what small_features gave.
std::pair<FeatureRows, std::string> read_small_column(const InputArray& payloads,
                                                      const Indices& starts, const Indices& ends,
                                                      const std::vector<WantedFeature>& wanted) {
  const Bytes bytes = as_bytes(payloads);
  const WithoutGil without_gil;
  FeatureRows read;
  try {
    for (size_t n = 0; n < std::min(starts.size(), ends.size()); ++n) {
      if (starts(n) < 0 || starts(n) > ends(n) || std::cmp_greater(ends(n), bytes.size())) {
        throw std::out_of_range("a payload lies outside the bytes");
      }
      const Example example(bytes.subspan(starts(n), ends(n) - starts(n)));
      read.rows.push_back(read_features(example, wanted));
    }
  } catch (const SampleFailure& failure) {
    return {std::move(read), failure.what()};
  }
  return {std::move(read), ""};
}

IndexHandle record_index(const Containers& files, const std::vector<Indices>& ends,
                         const nb::bytes& image, std::vector<WantedFeature> fields,
                         bool refuses_others) {
  auto sample_index = std::make_shared<RecordIndex>(
      RecordSchema{to_string(image), std::move(fields), refuses_others});
  for (size_t n = 0; n < files.size(); ++n) {
    sample_index->add(to_container(files[n]), to_span(ends.at(n)));
  }
  return {sample_index};
}

auto scan(int descriptor, uint64_t size) {
  std::vector<int64_t> ends;
  {
    const WithoutGil without_gil;
    ends = scan_records(descriptor, size);
  }
  return to_array(ends);
}

uint32_t crc_of(const InputArray& array) {
  const Bytes bytes = as_bytes(array);
  const WithoutGil without_gil;
  return masked_crc(bytes);
}

}  // namespace

void bind_records(nb::module_& module) {
  nb::enum_<FeatureKind>(module, "FeatureKind")
      .value("none", FeatureKind::none)
      .value("bytes", FeatureKind::bytes)
      .value("floats", FeatureKind::floats)
      .value("ints", FeatureKind::ints);
  nb::enum_<FeaturePart>(module, "FeaturePart")
      .value("values", FeaturePart::values)
      .value("step_values", FeaturePart::step_values)
      .value("step_sizes", FeaturePart::step_sizes);
  nb::class_<WantedFeature>(module, "WantedFeature")
      .def("__init__", [](WantedFeature* self, const nb::bytes& key, FeatureKind kind, size_t count,
                          bool optional, const std::string& dtype, double lowest, double highest,
                          FeaturePart part) {
        new (self)
            WantedFeature{to_string(key), kind, count, optional, dtype, lowest, highest, part};
      });
  nb::class_<RecordSurvey>(module, "RecordSurvey")
      .def(nb::init<>())
      .def("add_record",
           [](RecordSurvey& self, const InputArray& record) { self.add_record(as_bytes(record)); })
      .def("add_file",
           [](RecordSurvey& self, int descriptor, const Indices& ends, bool whole) {
             const WithoutGil without_gil;
             return self.add_file(descriptor, to_span(ends), whole);
           })
      .def("groups", survey_groups);
  nb::class_<FeatureRows>(module, "Features")
      .def(nb::init<>())
      .def("__len__", [](const FeatureRows& self) { return self.rows.size(); })
      .def("ints", numbers<int64_t>)
      .def("floats", numbers<float>)
      .def("strings", strings)
      .def("take", take);
  module.def("starts_record", [](const InputArray& head) { return starts_record(as_bytes(head)); });
  module.def("scan_records", scan);
  module.def("describe_record", describe_record);
  module.def("read_column", read_column);
  module.def("small_features", small_features);
  module.def("read_small_column", read_small_column);
  module.def("record_index", record_index);
  module.def("masked_crc", crc_of);
}

}  // namespace headrace::bindings
