// WebDataset's shards.
#include "bindings/bindings.h"
#include "containers/tar_index.h"

namespace headrace::bindings {
namespace {

// Each sample's key, end, CRC, wanted member and whether it is scattered; and the layouts.
nb::tuple scan(int descriptor, const nb::bytes& extension, bool with_crcs) {
  const std::string wanted = to_string(extension);
  TarListing index;
  {
    const WithoutGil without_gil;
    index = scan_tar(descriptor, wanted, with_crcs);
  }
  nb::list rows;
  for (const TarSample& sample : index.samples) {
    const auto value = sample.value ? std::optional(to_bytes(*sample.value)) : std::nullopt;
    rows.append(
        nb::make_tuple(to_bytes(sample.key), sample.end, sample.crc, value, sample.scattered));
  }
  nb::list layouts;
  for (const TarLayout& layout : index.layouts) {
    nb::list extensions;
    for (const std::string& own : layout.extensions) extensions.append(to_bytes(own));
    layouts.append(nb::make_tuple(extensions, layout.samples, layout.scattered));
  }
  return nb::make_tuple(rows, layouts);
}

IndexHandle tar_index(const Containers& files, const std::vector<Indices>& ends,
                      const Indices& crcs, const Indices& scattered,
                      const std::vector<nb::bytes>& images, std::vector<WantedMember> fields) {
  std::vector<std::string> image_extensions(images.size());
  std::ranges::transform(images, image_extensions.begin(), to_string);
  const std::span sums = to_span(crcs);
  const std::span numbers = to_span(scattered);
  auto sample_index =
      std::make_shared<TarIndex>(std::move(image_extensions), std::move(fields),
                                 std::vector<uint32_t>(sums.begin(), sums.end()),
                                 std::vector<size_t>(numbers.begin(), numbers.end()));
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
  module.def("scan_tar", scan);
  module.def("tar_index", tar_index);
}

}  // namespace headrace::bindings
