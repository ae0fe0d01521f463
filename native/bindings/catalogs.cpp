// What all catalogs offer, and those of joined sources, clips and binary columns.
#include <fcntl.h>

#include <stdexcept>

#include "bindings/bindings.h"
#include "formats/clip_catalog.h"
#include "formats/value_catalog.h"
#include "io/reading.h"

namespace headrace::bindings {
namespace {

using VideoTable = nb::ndarray<const int64_t, nb::shape<-1, 6>, nb::c_contig, nb::device::cpu>;

using RangeTable = nb::ndarray<const int64_t, nb::shape<-1, 2>, nb::device::cpu>;

using StampTuple = std::tuple<uint64_t, int64_t, int64_t, uint64_t>;

Stamp to_stamp(const StampTuple& stamp) {
  const auto [size, modified, changed, inode] = stamp;
  return {size, modified, changed, inode};
}

// The image and the features in what `read` gives, which runs without the GIL.
template <class Read>
nb::tuple unpacked(const CatalogHandle& self, size_t number, Read read) {
  if (number >= self.catalog->size()) throw std::out_of_range("no such sample");
  Content content;
  Input image;
  Features features;
  {
    const WithoutGil without_gil;
    content = read();
    image = self.catalog->unpack(number, content.bytes, features);
  }
  return nb::make_tuple(stored_image(image, content.owner, BytesAs::copy),
                        FeatureRows{{std::move(features)}});
}

nb::tuple fetch(const CatalogHandle& self, size_t number, std::optional<int> descriptor) {
  return unpacked(self, number, [&] { return read_sample(*self.catalog, number, descriptor); });
}

void prepare(const CatalogHandle& self, size_t number, int descriptor) {
  if (number >= self.catalog->size()) throw std::out_of_range("no such sample");
  const WithoutGil without_gil;
  self.catalog->prepare(number, descriptor);
}

// These two are for bytes that Python brings from elsewhere.
nb::tuple place(const CatalogHandle& self, size_t number) {
  if (number >= self.catalog->size()) throw std::out_of_range("no such sample");
  const Place place = self.catalog->place(number);
  const auto& range = place.range;
  return nb::make_tuple(to_bytes(place.path), range ? nb::make_tuple(range->offset, range->size)
                                                    : nb::object(nb::none()));
}

nb::tuple unpack(const CatalogHandle& self, size_t number, const InputArray& array) {
  return unpacked(self, number, [bytes = as_bytes(array)] {
    const auto copy = std::make_shared<Memory>(bytes.size());
    std::ranges::copy(bytes, copy->data());
    return Content{copy->bytes(), copy};
  });
}

CatalogHandle value_catalog(const Containers& files, const std::vector<RangeTable>& tables,
                            const std::vector<std::optional<CatalogHandle>>& named,
                            bool may_be_empty) {
  auto catalog = std::make_shared<ValueCatalog>(may_be_empty);
  for (size_t n = 0; n < files.size(); ++n) {
    const RangeTable& table = tables.at(n);
    std::vector<Range> ranges(table.shape(0));
    for (size_t row = 0; row < ranges.size(); ++row) {
      ranges[row] = {static_cast<uint64_t>(table(row, 0)), static_cast<uint64_t>(table(row, 1))};
    }
    const auto& handle = named.at(n);
    auto names = handle ? std::dynamic_pointer_cast<const FileCatalog>(handle->catalog) : nullptr;
    if (names && names->size() != ranges.size()) throw std::invalid_argument("not a name a row");
    catalog->add(to_container(files[n]), ranges, std::move(names));
  }
  return {catalog};
}

struct MappingHandle {
  std::shared_ptr<const Mapping> mapping;
};

void map_file(MappingHandle* self, int descriptor, size_t size) {
  catch_bus_errors();
  auto mapping = Mapping::open(descriptor, 0, size, Pages::small);
  if (!mapping) {
    PyErr_SetFromErrno(PyExc_OSError);
    throw nb::python_error();
  }
  new (self) MappingHandle{std::move(mapping)};
}

CatalogHandle join_catalogs(const std::vector<CatalogHandle>& handles) {
  std::vector<std::shared_ptr<const Catalog>> parts;
  parts.reserve(handles.size());
  for (const CatalogHandle& handle : handles) parts.push_back(handle.catalog);
  return {std::make_shared<JoinedCatalog>(std::move(parts))};
}

// A row of `table` has a Video's numbers, in their order.
CatalogHandle clip_catalog(const Containers& files, const VideoTable& table,
                           const std::vector<std::pair<size_t, std::string>>& faults, int length,
                           uint64_t hop) {
  std::vector<Container> containers(files.size());
  std::ranges::transform(files, containers.begin(), to_container);
  std::vector<Video> videos(table.shape(0));
  for (size_t n = 0; n < videos.size(); ++n) {
    const auto wide = [&](int column) { return static_cast<size_t>(table(n, column)); };
    const auto narrow = [&](int column) { return static_cast<int>(table(n, column)); };
    if (wide(0) >= files.size()) throw std::out_of_range("no such file");
    videos[n] = {wide(0), wide(1), wide(2), {narrow(3), narrow(4)}, narrow(5), ""};
  }
  for (const auto& [video, fault] : faults) videos.at(video).fault = fault;
  return {std::make_shared<ClipCatalog>(std::move(containers), std::move(videos), length, hop)};
}

}  // namespace

Content read_sample(const Catalog& catalog, size_t number, std::optional<int> descriptor) {
  std::shared_ptr<const File> file;
  if (descriptor) file = std::make_shared<const File>(fcntl(*descriptor, F_DUPFD_CLOEXEC, 0));
  if (descriptor) catalog.prepare(number, *descriptor);
  Storage storage;
  Place place = catalog.place(number);
  if (descriptor) place.identity = nullptr;
  if (!place.range) file = nullptr;  // the sample has a file of its own
  Reading reading(std::move(place), storage, std::move(file));
  reading.finish();
  return reading.take();
}

void bind_catalogs(nb::module_& module) {
  nb::class_<IdentityHandle>(module, "Identity")
      .def("__init__",
           [](IdentityHandle* self, const nb::bytes& path, const StampTuple& stamp) {
             new (self)
                 IdentityHandle{std::make_shared<Identity>(to_string(path), to_stamp(stamp))};
           })
      .def("matches",
           [](const IdentityHandle& self, const StampTuple& stamp) {
             return self.identity->matches(to_stamp(stamp));
           })
      .def("accept", [](const IdentityHandle& self, const StampTuple& stamp) {
        self.identity->accept(to_stamp(stamp));
      });
  nb::class_<CatalogHandle>(module, "Catalog")
      .def("__len__", [](const CatalogHandle& self) { return self.catalog->size(); })
      .def("fetch", fetch, nb::arg(), nb::arg().none())
      .def("prepare", prepare)
      .def("place", place)
      .def("unpack", unpack);
  nb::class_<MappingHandle>(module, "MappedFile")
      .def("__init__", map_file)
      .def("array",
           [](const MappingHandle& self) { return share(self.mapping->bytes(), self.mapping); })
      .def("damaged", [](const MappingHandle& self) { return self.mapping->damaged(); });
  module.def("value_catalog", value_catalog);
  module.def("join_catalogs", join_catalogs);
  module.def("clip_catalog", clip_catalog);
}

}  // namespace headrace::bindings
