// What all catalogs offer, and those of joined sources and of clips.
#include <fcntl.h>

#include <stdexcept>

#include "bindings/bindings.h"
#include "formats/clip_catalog.h"
#include "io/reading.h"

namespace headrace::bindings {
namespace {

using VideoTable = nb::ndarray<const int64_t, nb::shape<-1, 6>, nb::c_contig, nb::device::cpu>;

nb::tuple fetch(const CatalogHandle& self, size_t number, std::optional<int> descriptor) {
  if (number >= self.catalog->size()) throw std::out_of_range("no such sample");
  Content content;
  Input image;
  Features features;
  {
    const WithoutGil without_gil;
    content = read_sample(*self.catalog, number, descriptor);
    image = self.catalog->unpack(number, content.bytes, features);
  }
  return nb::make_tuple(stored_image(image, content.owner, BytesAs::copy),
                        FeatureRows{{std::move(features)}});
}

CatalogHandle join_catalogs(const std::vector<CatalogHandle>& handles) {
  std::vector<std::shared_ptr<const Catalog>> parts;
  parts.reserve(handles.size());
  for (const CatalogHandle& handle : handles) parts.push_back(handle.catalog);
  return {std::make_shared<JoinedCatalog>(std::move(parts))};
}

// A file without a size is our own copy. A row of `table` has a Video's members, in their order.
CatalogHandle clip_catalog(const std::vector<std::pair<nb::bytes, std::optional<uint64_t>>>& files,
                           const VideoTable& table, int length, uint64_t hop) {
  std::vector<Container> containers;
  containers.reserve(files.size());
  for (const auto& [path, size] : files) containers.push_back({to_string(path), !size, size});
  std::vector<Video> videos(table.shape(0));
  for (size_t n = 0; n < videos.size(); ++n) {
    const auto wide = [&](int column) { return static_cast<size_t>(table(n, column)); };
    const auto narrow = [&](int column) { return static_cast<int>(table(n, column)); };
    if (wide(0) >= files.size()) throw std::out_of_range("no such file");
    videos[n] = {wide(0), wide(1), wide(2), {narrow(3), narrow(4)}, narrow(5)};
  }
  return {std::make_shared<ClipCatalog>(std::move(containers), std::move(videos), length, hop)};
}

}  // namespace

Content read_sample(const Catalog& catalog, size_t number, std::optional<int> descriptor) {
  std::shared_ptr<const File> file;
  if (descriptor) file = std::make_shared<const File>(fcntl(*descriptor, F_DUPFD_CLOEXEC, 0));
  Storage storage;
  Reading reading(catalog.place(number), storage, std::move(file));
  reading.finish();
  return reading.take();
}

void bind_catalogs(nb::module_& module) {
  nb::class_<CatalogHandle>(module, "Catalog")
      .def("__len__", [](const CatalogHandle& self) { return self.catalog->size(); })
      .def("fetch", fetch, nb::arg(), nb::arg().none());
  module.def("join_catalogs", join_catalogs);
  module.def("clip_catalog", clip_catalog);
}

}  // namespace headrace::bindings
