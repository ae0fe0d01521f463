// What all sample indexes offer, and those of joined sources, clips, binary columns and memory.
#include <fcntl.h>

#include <stdexcept>

#include "bindings/bindings.h"
#include "containers/clip_index.h"
#include "containers/memory_index.h"
#include "containers/value_index.h"
#include "io/reading.h"

namespace headrace::bindings {
namespace {

using VideoTable = nb::ndarray<const int64_t, nb::shape<-1, 6>, nb::c_contig, nb::device::cpu>;

using RangeTable = nb::ndarray<const int64_t, nb::shape<-1, 2>, nb::device::cpu>;

using BufferTable = nb::ndarray<const int64_t, nb::shape<-1, 3>, nb::device::cpu>;

using StampTuple = std::tuple<uint64_t, int64_t, int64_t, uint64_t>;

Stamp to_stamp(const StampTuple& stamp) {
  const auto [size, modified, changed, inode] = stamp;
  return {size, modified, changed, inode};
}

// Reads from `descriptor` if there is one. Whoever gives it also checks that the file is unchanged.
Content read_sample(const SampleIndex& index, size_t number, std::optional<int> descriptor) {
  std::shared_ptr<const File> file;
  if (descriptor) file = std::make_shared<const File>(fcntl(*descriptor, F_DUPFD_CLOEXEC, 0));
  if (descriptor) index.prepare(number, *descriptor);
  Storage storage;
  Extent extent = index.extent(number);
  if (descriptor) extent.identity = nullptr;
  if (!extent.range) file = nullptr;  // the sample has a file of its own
  Reading reading(std::move(extent), storage, std::move(file));
  reading.finish();
  return reading.take();
}

StoredSample unpacked(const SampleIndex& index, size_t number, Content content) {
  StoredSample stored{std::move(content), {}, {}};
  stored.image = index.unpack(number, stored.content.bytes, stored.features);
  return stored;
}

StoredSample fetch(const IndexHandle& self, size_t number, std::optional<int> descriptor) {
  if (number >= self.sample_index->size()) throw std::out_of_range("no such sample");
  const WithoutGil without_gil;
  return unpacked(*self.sample_index, number, read_sample(*self.sample_index, number, descriptor));
}

void prepare(const IndexHandle& self, size_t number, int descriptor) {
  if (number >= self.sample_index->size()) throw std::out_of_range("no such sample");
  const WithoutGil without_gil;
  self.sample_index->prepare(number, descriptor);
}

// extent() and unpack() are for samples whose bytes Python fetches, as from an object store.
auto extent(const IndexHandle& self, size_t number) {
  if (number >= self.sample_index->size()) throw std::out_of_range("no such sample");
  const Extent extent = self.sample_index->extent(number);
  std::optional<std::pair<uint64_t, uint64_t>> span;
  if (extent.range) span = {extent.range->offset, extent.range->size};
  return std::pair(to_bytes(extent.path), span);
}

// The sample refers to the array, which nobody may change.
StoredSample unpack(const IndexHandle& self, size_t number, const nb::object& array) {
  if (number >= self.sample_index->size()) throw std::out_of_range("no such sample");
  return unpacked(*self.sample_index, number,
                  {as_bytes(nb::cast<InputArray>(array, false)), hold(array)});
}

std::vector<std::shared_ptr<const SampleIndex>> unwrapped(const std::vector<IndexHandle>& handles) {
  std::vector<std::shared_ptr<const SampleIndex>> indexes(handles.size());
  std::ranges::transform(handles, indexes.begin(), &IndexHandle::sample_index);
  return indexes;
}

IndexHandle value_index(const Containers& files, const std::vector<RangeTable>& tables,
                        const std::vector<std::optional<IndexHandle>>& named, bool may_be_empty,
                        const std::vector<IndexHandle>& extras) {
  auto sample_index = std::make_shared<ValueIndex>(may_be_empty, unwrapped(extras));
  for (size_t n = 0; n < files.size(); ++n) {
    const RangeTable& table = tables.at(n);
    std::vector<Range> ranges(table.shape(0));
    for (size_t row = 0; row < ranges.size(); ++row) {
      ranges[row] = {static_cast<uint64_t>(table(row, 0)), static_cast<uint64_t>(table(row, 1))};
    }
    const auto& handle = named.at(n);
    auto names =
        handle ? std::dynamic_pointer_cast<const FileIndex>(handle->sample_index) : nullptr;
    if (names && names->size() != ranges.size()) throw std::invalid_argument("not a name a row");
    sample_index->add(to_container(files[n]), ranges, std::move(names));
  }
  return {sample_index};
}

// A row of `table` has the number of one of `buffers`, and an offset and a size within that.
IndexHandle bytes_index(const nb::tuple& buffers, const BufferTable& table,
                        const std::optional<IndexHandle>& named) {
  std::vector<Bytes> wholes;
  for (const nb::handle buffer : buffers) {
    wholes.push_back(as_bytes(nb::cast<InputArray>(buffer, false)));
  }
  std::vector<Bytes> values(table.shape(0));
  for (size_t row = 0; row < values.size(); ++row) {
    const auto number = [&](int column) { return static_cast<size_t>(table(row, column)); };
    const Bytes whole = wholes.at(number(0));
    if (number(1) > whole.size() || number(2) > whole.size() - number(1)) {
      throw std::out_of_range("a value lies outside its buffer");
    }
    values[row] = whole.subspan(number(1), number(2));
  }
  auto names = named ? std::dynamic_pointer_cast<const FileIndex>(named->sample_index) : nullptr;
  if (names && names->size() != values.size()) throw std::invalid_argument("not a name a row");
  return {std::make_shared<BytesIndex>(std::move(values), hold(buffers), std::move(names))};
}

// `images` is an array of (N, H, W, C), with any strides.
IndexHandle array_index(const nb::object& images) {
  const Input all = to_input(nb::cast<InputArray>(images, false), 1);
  return {std::make_shared<ArrayIndex>(std::get<Decoded>(all).pixels, hold(images))};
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

IndexHandle join_indexes(const std::vector<IndexHandle>& handles) {
  return {std::make_shared<JoinedIndex>(unwrapped(handles))};
}

// A row of `table` has a Video's numbers, in their order.
IndexHandle clip_index(const Containers& files, const VideoTable& table,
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
  return {std::make_shared<ClipIndex>(std::move(containers), std::move(videos), length, hop)};
}

}  // namespace

void bind_sample_indexes(nb::module_& module) {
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
  nb::class_<StoredSample>(module, "StoredSample")
      .def_prop_ro("size", [](const StoredSample& self) { return self.content.bytes.size(); })
      .def("image",
           [](const StoredSample& self) {
             return stored_image(self.image, self.content.owner, BytesAs::copy);
           })
      .def("features", [](const StoredSample& self) { return FeatureRows{{self.features}}; })
      .def("add_extra", [](StoredSample& self, const StoredSample& extra) {
        add_value(self.features, std::get<Bytes>(extra.image));
      });
  nb::class_<IndexHandle>(module, "SampleIndex")
      .def("__len__", [](const IndexHandle& self) { return self.sample_index->size(); })
      .def("fetch", fetch)
      .def("prepare", prepare)
      .def("extent", extent)
      .def("unpack", unpack);
  nb::class_<MappingHandle>(module, "MappedFile")
      .def("__init__", map_file)
      .def("array",
           [](const MappingHandle& self) { return share(self.mapping->bytes(), self.mapping); })
      .def("damaged", [](const MappingHandle& self) { return self.mapping->damaged(); });
  module.def("value_index", value_index);
  module.def("bytes_index", bytes_index, "buffers"_a, "table"_a, "named"_a.none());
  module.def("array_index", array_index);
  module.def("join_indexes", join_indexes);
  module.def("clip_index", clip_index);
}

}  // namespace headrace::bindings
