// Lists of files. Paths cross as bytes, since they need not be text.
#include <algorithm>
#include <stdexcept>

#include "bindings/bindings.h"
#include "io/listing.h"

namespace headrace::bindings {
namespace {

struct Files : IndexHandle {
  explicit Files(FileList list) : IndexHandle{std::make_shared<FileIndex>(std::move(list))} {}
  const FileList& list() const { return static_cast<const FileIndex&>(*sample_index).files(); }
};

template <class Contiguous>
Contiguous from_bytes(const nb::bytes& bytes) {
  Contiguous values;
  values.resize(bytes.size() / sizeof(values[0]));
  std::copy_n(bytes.c_str(), values.size() * sizeof(values[0]),
              reinterpret_cast<char*>(values.data()));
  return values;
}

std::vector<nb::object> folders(const Files& files) {
  std::vector<nb::object> paths;
  paths.reserve(files.list().folders.size());
  for (const std::string& folder : files.list().folders) paths.push_back(to_bytes(folder));
  return paths;
}

nb::tuple get_state(const Files& files) {
  const FileList& list = files.list();
  return nb::make_tuple(folders(files), to_bytes(list.names), to_bytes(list.name_ends),
                        to_bytes(list.folder_of));
}

void set_state(Files& files, const nb::tuple& state) {
  const auto part = [&](int n) { return nb::cast<nb::bytes>(state[n]); };
  FileList list{{},
                to_string(part(1)),
                from_bytes<std::vector<uint64_t>>(part(2)),
                from_bytes<std::vector<uint32_t>>(part(3))};
  for (const nb::bytes& folder : nb::cast<std::vector<nb::bytes>>(state[0])) {
    list.folders.push_back(to_string(folder));
  }
  new (&files) Files(std::move(list));
}

// How many files each folder has.
std::vector<size_t> counts(const Files& files) {
  std::vector<size_t> counts(files.list().folders.size());
  for (const uint32_t folder : files.list().folder_of) ++counts[folder];
  return counts;
}

Files take(const Files& files, const Indices& numbers) {
  const FileList& list = files.list();
  FileList taken{list.folders, {}, {}, {}};
  for (const int64_t number : to_span(numbers)) {
    const size_t folder = list.folder_of.at(number);
    taken.add(folder, list.name(number));
  }
  return Files(std::move(taken));
}

// The numbers of the files that have none of the extensions.
auto without_extensions(const Files& files, const std::vector<nb::bytes>& extensions) {
  std::vector<std::string> wanted_extensions(extensions.size());
  std::ranges::transform(extensions, wanted_extensions.begin(), to_string);
  std::vector<int64_t> numbers;
  for (size_t n = 0; n < files.list().size(); ++n) {
    if (!has_extension(files.list().name(n), wanted_extensions))
      numbers.push_back(static_cast<int64_t>(n));
  }
  return to_array(numbers);
}

Files named_files(const nb::bytes& root,
                  const std::vector<std::pair<InputArray, Indices>>& chunks) {
  std::vector<PackedNames> packed;
  packed.reserve(chunks.size());
  for (const auto& [names, bounds] : chunks) {
    packed.push_back(
        {{reinterpret_cast<const char*>(names.data()), names.size()}, to_span(bounds)});
  }
  std::string folder = to_string(root);
  const WithoutGil without_gil;
  return Files(files_below(std::move(folder), packed));
}

nb::tuple list_folder(const nb::bytes& root, const std::vector<nb::bytes>& extensions) {
  const std::string path = to_string(root);
  std::vector<std::string> wanted_extensions(extensions.size());
  std::ranges::transform(extensions, wanted_extensions.begin(), to_string);
  const auto notice_ctrl_c = [] {
    const nb::gil_scoped_acquire with_gil;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
  };
  Listing listing;
  try {
    const WithoutGil without_gil;
    listing = list_tree(path, wanted_extensions, notice_ctrl_c);
  } catch (const ListingFailure& failure) {
    errno = failure.code().value();
    PyErr_SetFromErrnoWithFilename(PyExc_OSError, failure.path.c_str());
    throw nb::python_error();
  }
  return nb::make_tuple(Files(std::move(listing.files)), to_bytes(listing.other_file));
}

}  // namespace

void bind_files(nb::module_& module) {
  nb::class_<Files, IndexHandle>(module, "Files")
      .def("path",
           [](const Files& self, size_t index) {
             if (index >= self.list().size()) throw std::out_of_range("no such file");
             return to_bytes(self.list().path(index));
           })
      .def("folders", folders)
      .def("counts", counts)
      .def("take", take)
      .def("without_extensions", without_extensions)
      .def("__getstate__", get_state)
      .def("__setstate__", set_state);
  module.def("named_files", named_files);
  module.def("list_folder", list_folder);
}

}  // namespace headrace::bindings
