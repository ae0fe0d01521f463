// libFuzzer's target for TFRecord, tar and Cassandra's replies. The input is tried as each of them,
// and as one record's payload with the right CRCs. Beside what the sanitizers notice, a record must
// read the same whole and page by page, the sizes of a feature list's steps must add up, and a file
// must split into the same samples in pieces as when it is scanned.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <numeric>
#include <optional>
#include <utility>

#include "containers/crc32c.h"
#include "containers/paged_record.h"
#include "containers/record_index.h"
#include "containers/record_survey.h"
#include "containers/records.h"
#include "containers/small_features.h"
#include "containers/splitter.h"
#include "containers/tar_index.h"
#include "core/errors.h"
#include "cql_trial.h"
#include "io/file.h"

namespace {

using namespace headrace;

void require(bool condition) {
  if (!condition) std::abort();
}

template <class Function>
auto unless_refused(Function function) -> std::optional<decltype(function())> {
  try {
    return function();
  } catch (const SampleFailure&) {
    return std::nullopt;
  }
}

int in_memory(Bytes bytes) {
  const int descriptor = memfd_create("records", 0);
  require(write(descriptor, bytes.data(), bytes.size()) == static_cast<ssize_t>(bytes.size()));
  return descriptor;
}

std::vector<uint8_t> framed(Bytes payload) {
  std::vector<uint8_t> record(payload.size() + kRecordFraming);
  const auto put = [&](size_t at, auto value) { std::memcpy(&record[at], &value, sizeof value); };
  put(0, uint64_t{payload.size()});
  put(8, masked_crc(Bytes(record).first(8)));
  std::ranges::copy(payload, record.begin() + kRecordHeader);
  put(record.size() - 4, masked_crc(payload));
  return record;
}

// Unlike ==, this takes a NaN for itself.
bool same(const Values& a, const Values& b) {
  const auto* first = std::get_if<std::vector<float>>(&a);
  const auto* second = std::get_if<std::vector<float>>(&b);
  if (first == nullptr || second == nullptr) return a == b;
  return std::ranges::equal(std::as_bytes(std::span(*first)), std::as_bytes(std::span(*second)));
}

// The end of each sample, or nothing at damage. The file itself picks the size of the pieces.
std::optional<std::vector<int64_t>> split(Splitter& splitter, Bytes bytes) {
  const size_t most = 1 + crc32c(bytes) % 1500;
  std::vector<SplitSample> samples;
  const auto is_whole = unless_refused([&] {
    for (size_t at = 0; at < bytes.size(); at += most) {
      const Bytes part = bytes.subspan(at, std::min(most, bytes.size() - at));
      splitter.feed(std::vector(part.begin(), part.end()), samples);
    }
    splitter.feed({}, samples);
    return true;
  });
  std::vector<int64_t> ends;
  for (const SplitSample& sample : samples) {
    const Bytes own = sample.content.bytes;
    require(sample.offset + own.size() <= bytes.size());
    require(std::ranges::equal(own, bytes.subspan(sample.offset, own.size())));
    ends.push_back(static_cast<int64_t>(sample.offset + own.size()));
  }
  return is_whole ? std::optional(ends) : std::nullopt;
}

void try_file(Bytes bytes) {
  const File file(in_memory(bytes));
  const auto ends = unless_refused([&] { return scan_records(file.descriptor(), bytes.size()); });
  RecordSplitter splitter(0);
  require(split(splitter, bytes) == ends);
  if (!ends) return;
  size_t start = 0;
  for (const size_t end : *ends) {
    require(start < end && end <= bytes.size());
    const Bytes record = bytes.subspan(start, end - start);
    const RecordSchema schema{"image", {}};
    Features features;
    const Bytes payload = record_payload(record);
    unless_refused([&] { return schema.parse(payload, features); });
    start = end;
  }
  require(start == bytes.size());
  require(RecordSurvey().add_file(file.descriptor(), *ends, false) <= ends->size());
}

void try_fields(Bytes payload, PagedRecord& paged, const std::vector<WantedFeature>& fields) {
  const auto by_page = unless_refused([&] { return read_features(paged.example(), fields); });
  const RecordSchema schema{"image", fields};
  Features features;
  if (const auto image = unless_refused([&] { return schema.parse(payload, features); })) {
    require(image->data() >= payload.data() &&
            image->data() + image->size() <= payload.data() + payload.size());
    require(by_page && std::ranges::equal(*by_page, features, same));
  }
  SmallFeatures small;
  if (by_page && unless_refused([&] { return small.add(payload), 0; }) &&
      !small.left_out.contains(fields.front().key)) {
    require(std::ranges::equal(*by_page, read_features(Example(small.payloads), fields), same));
  }
  if (by_page && fields.back().part == FeaturePart::step_sizes) {
    const auto* sizes = std::get_if<std::vector<int64_t>>(&by_page->back());
    const int64_t total = sizes == nullptr ? 0 : std::reduce(sizes->begin(), sizes->end());
    require(static_cast<size_t>(total) == count_of(by_page->front()));
  }
}

void try_survey(int descriptor, std::span<const int64_t> ends, Bytes record) {
  RecordSurvey by_page;
  RecordSurvey whole;
  const size_t refused = by_page.add_file(descriptor, ends, false);
  require(refused ==
          (unless_refused([&] { return whole.add_record(record), 0; }) ? 0 : ends.size()));
  require(by_page.groups().size() == whole.groups().size());
  for (const auto& [name, group] : whole.groups()) {
    const RecordSurvey::Group& other = by_page.groups().at(name);
    require(other.records == ends.size() && other.keys_in_all == group.keys_in_all);
  }
}

// The record comes twice, so that the second starts within a page and is known to the survey.
void try_payload(Bytes payload) {
  const std::vector<uint8_t> record = framed(payload);
  std::vector<uint8_t> twice = record;
  twice.insert(twice.end(), record.begin(), record.end());
  const File file(in_memory(twice));
  const std::vector<int64_t> ends = scan_records(file.descriptor(), twice.size());
  require(ends.size() == 2);
  try_survey(file.descriptor(), ends, record);

  const auto steps = [](const std::string& key, FeatureKind kind) {
    return std::vector{
        WantedFeature{key, kind, 0, true, "", -1e300, 1e300, FeaturePart::step_values},
        WantedFeature{key, FeatureKind::ints, 0, true, "", 0, 1e300, FeaturePart::step_sizes}};
  };
  PagedRecord paged(file.descriptor());
  for (const std::vector<WantedFeature>& fields :
       {std::vector{WantedFeature{"label", FeatureKind::ints, 1, true, "int8", -128, 127}},
        std::vector{WantedFeature{"ids", FeatureKind::ints, 0, true, ""}},
        std::vector{WantedFeature{"boxes", FeatureKind::floats, 0, true, ""}},
        std::vector{WantedFeature{"names", FeatureKind::bytes, 0, false, ""}},
        steps("ids", FeatureKind::ints), steps("points", FeatureKind::floats),
        steps("words", FeatureKind::bytes)}) {
    paged.move_to({record.size(), record.size()});
    try_fields(payload, paged, fields);
  }
  Features features;
  unless_refused([&] { return RecordSchema{"image", {}, true}.parse(payload, features); });
}

// With the right checksum wherever a header seems to be, since the fuzzer would seldom find it.
void try_tar(Bytes given) {
  std::vector<uint8_t> bytes(given.begin(), given.end());
  for (size_t at = 0; at + 512 <= bytes.size(); at += 512) {
    uint8_t* header = &bytes[at];
    if (header[257] != 'u') continue;
    std::memset(header + 148, ' ', 8);
    unsigned sum = std::accumulate(header, header + 512, 0U);
    for (int digit = 6; digit >= 0; --digit, sum /= 8) header[148 + digit] = '0' + sum % 8;
  }
  const File file(in_memory(bytes));
  const auto is_text = [](const Member& member) { return member.extension == "txt"; };
  const auto index = unless_refused([&] { return scan_tar(file.descriptor(), is_text, true); });
  TarSplitter splitter(0);
  const auto ends = split(splitter, bytes);
  require(ends.has_value() == index.has_value());
  if (!index || !ends) return;
  require(ends->size() == index->samples.size() && splitter.repeats() == index->repeats);
  std::vector<Values> texts(ends->size());
  for (const TarValue& value : index->values) texts.at(value.sample) = std::vector{value.data};
  for (size_t n = 0, start = 0; n < texts.size(); start = index->samples[n++].end) {
    const TarSample& sample = index->samples[n];
    const std::vector<std::string>& extensions = index->layouts.at(sample.layout).extensions;
    require(std::ranges::binary_search(extensions, "txt") == (texts[n].index() != 0));
    require(start < sample.end && std::cmp_equal(sample.end, (*ends)[n]));
    const Bytes own = Bytes(bytes).subspan(start, sample.end - start);
    TarIndex sample_index({"jpg", "png"}, {{"txt", false, true}, {"cls", true, true}}, {sample.crc},
                          {});
    sample_index.add({"", true}, std::array{static_cast<int64_t>(own.size())});
    Features features;
    if (unless_refused([&] { return sample_index.unpack(0, own, features); })) {
      require(features[0] == texts[n]);
    }
  }
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const Bytes bytes(data, size);
  require(crc32c(bytes) == crc32c_by_table(bytes));
  try_file(bytes);
  try_payload(bytes);
  cql::try_replies(bytes);
  try_tar(bytes);
  return 0;
}
