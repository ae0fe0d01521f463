// WebDataset's shards.
#include "bindings/bindings.h"
#include "containers/tar_index.h"

namespace headrace::bindings {
namespace {

std::vector<std::string> to_strings(const std::vector<nb::bytes>& texts) {
  std::vector<std::string> strings(texts.size());
  std::ranges::transform(texts, strings.begin(), to_string);
  return strings;
}

// Returns each sample's key, end, CRC and whether it is scattered; the layouts; the values, each
// with its sample and extension; and the number of repeats. It takes the values of the members with
// the `wanted` extension, and of those up to `small_size` that end in none of `unwanted`.
nb::tuple scan(int descriptor, const std::optional<nb::bytes>& wanted, uint64_t small_size,
               const std::vector<nb::bytes>& unwanted, bool with_crcs) {
  const std::string extension = wanted ? to_string(*wanted) : std::string(kKeyMember);
  const std::vector<std::string> formats = to_strings(unwanted);
  const auto wants_value = [&](const Member& member) {
    if (member.extension == extension) return true;
    const std::string format = member.extension.substr(member.extension.rfind('.') + 1);
    return member.data.size <= small_size && std::ranges::find(formats, format) == formats.end();
  };
  TarListing index;
  {
    const WithoutGil without_gil;
    index = scan_tar(descriptor, wants_value, with_crcs);
  }
  nb::list rows;
  for (const TarSample& sample : index.samples) {
    rows.append(nb::make_tuple(to_bytes(sample.key), sample.end, sample.crc, sample.scattered));
  }
  nb::list values;
  for (const TarValue& value : index.values) {
    values.append(nb::make_tuple(value.sample, to_bytes(value.extension), to_bytes(value.data)));
  }
  nb::list layouts;
  for (const TarLayout& layout : index.layouts) {
    nb::list extensions;
    for (const std::string& own : layout.extensions) extensions.append(to_bytes(own));
    layouts.append(nb::make_tuple(extensions, layout.samples, layout.scattered));
  }
  return nb::make_tuple(rows, layouts, values, index.repeats);
}

// One sample's members, by extension.
nb::dict members(const nb::bytes& sample) {
  nb::dict found;
  for (const Member& member : members_of(to_span(sample))) {
    found[to_bytes(member.extension)] =
        to_bytes(to_span(sample).subspan(member.data.offset, member.data.size));
  }
  return found;
}

IndexHandle tar_index(const Containers& files, const std::vector<Indices>& ends,
                      const Indices& crcs, const Indices& scattered,
                      const std::vector<nb::bytes>& images, std::vector<WantedMember> fields,
                      const std::vector<nb::bytes>& known) {
  const std::span sums = to_span(crcs);
  const std::span numbers = to_span(scattered);
  auto sample_index = std::make_shared<TarIndex>(
      to_strings(images), std::move(fields), std::vector<uint32_t>(sums.begin(), sums.end()),
      std::vector<size_t>(numbers.begin(), numbers.end()), to_strings(known));
  for (size_t n = 0; n < files.size(); ++n)
    sample_index->add(to_container(files[n]), to_span(ends.at(n)));
  return {sample_index};
}

}  // namespace

void bind_tars(nb::module_& module) {
  nb::class_<WantedMember>(module, "WantedMember")
      .def("__init__",
           [](WantedMember* self, const nb::bytes& extension, bool is_integer, bool optional) {
             new (self) WantedMember{to_string(extension), is_integer, optional};
           });
  module.attr("KEY_MEMBER") = to_bytes(kKeyMember);
  module.def("scan_tar", scan, "descriptor"_a, "wanted"_a.none(), "small_size"_a, "unwanted"_a,
             "with_crcs"_a);
  module.def("tar_members", members);
  module.def("tar_index", tar_index);
}

}  // namespace headrace::bindings
