// What the files of the extension module share.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <memory>
#include <string_view>

#include "engine/task.h"

namespace headrace::bindings {

namespace nb = nanobind;
using namespace nb::literals;

using Indices = nb::ndarray<const int64_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
// One dimension for encoded bytes; (H, W, C) or (T, H, W, C) for pixels of a ValueType.
using InputArray = nb::ndarray<nb::ro, nb::device::cpu>;
using OutputArray = nb::ndarray<nb::numpy, uint8_t>;

// nanobind's own shared pointers take the GIL when released, which native threads must not do.
struct IndexHandle {
  std::shared_ptr<const SampleIndex> sample_index;
};

struct IdentityHandle {
  std::shared_ptr<Identity> identity;
};

struct BatchHandle {
  std::shared_ptr<Batch> batch;

  uintptr_t id() const { return reinterpret_cast<uintptr_t>(batch.get()); }
};

// One sample of a SampleIndex, which one of Python's threads has read.
struct StoredSample {
  Content content;
  Input image;
  Features features;
};

struct TaskHandle {
  Task task;
  InstructionSet instruction_set;
  StageTimes times{};

  void add_times(const Stopwatch& stopwatch) {
    for (size_t n = 0; n < times.size(); ++n) times[n] += stopwatch.times()[n];
  }
};

// The fields that were read beside some samples' images.
struct FeatureRows {
  std::vector<Features> rows;
};

// Releases the GIL for a scope. Python ends a daemon thread that asks for the GIL during shutdown,
// which aborts the process if C++ frames are in the way; such a thread sleeps here instead.
class WithoutGil {
 public:
  WithoutGil() = default;
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil();

 private:
  PyThreadState* state_ = PyEval_SaveThread();
};

// Keeps an object alive. Any thread may drop the result; release_unowned() then frees the object.
std::shared_ptr<const void> hold(nb::handle object);
void release_unowned();

InstructionSet find_instruction_set(std::string_view name);
// The calling thread's workspace.
Workspace& thread_workspace(const InstructionSet& set);
Input to_input(const InputArray& array, int orientation);
// An array over `bytes`, which keeps `owner` alive.
OutputArray share(Bytes bytes, std::shared_ptr<const void> owner);
// An image as it was stored: pixels as an array, and a file's bytes as a copy or a memoryview.
enum class BytesAs : uint8_t { copy, view };
nb::any stored_image(const Input& image, std::shared_ptr<const void> owner, BytesAs form);
std::vector<int> axes_of(const Shape& shape);               // (H, W, C) or (T, H, W, C)
using Rendered = std::pair<OutputArray, std::vector<int>>;  // the bytes, and the values' shape
Rendered to_rendered(const FieldResult& result);

inline std::span<const int64_t> to_span(const Indices& indices) {
  return {indices.data(), indices.size()};
}
inline Bytes to_span(const nb::bytes& bytes) {
  return {static_cast<const uint8_t*>(bytes.data()), bytes.size()};
}
inline std::string to_string(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

template <class Contiguous>
nb::bytes to_bytes(const Contiguous& values) {
  return nb::bytes(values.data(), values.size() * sizeof(values[0]));
}
inline Bytes as_bytes(const InputArray& array) { return std::get<Bytes>(to_input(array, 1)); }

// Paths, whether each is our own copy, and the identity of the user's file if that is local.
using Containers = std::vector<std::tuple<nb::bytes, bool, std::optional<IdentityHandle>>>;
inline Container to_container(const Containers::value_type& file) {
  const auto& [path, cached, handle] = file;
  return {to_string(path), cached, handle ? handle->identity : nullptr};
}

template <class T>
auto to_array(const std::vector<T>& values) {
  return nb::ndarray<nb::numpy, T>(const_cast<T*>(values.data()), {values.size()})
      .cast(nb::rv_policy::copy);
}

void bind_programs(nb::module_& module);
void bind_sample_indexes(nb::module_& module);
void bind_image_sizes(nb::module_& module);
void bind_records(nb::module_& module);
void bind_image_lists(nb::module_& module);
void bind_videos(nb::module_& module);
void bind_tars(nb::module_& module);
void bind_splitters(nb::module_& module);
void bind_cql(nb::module_& module);
void bind_files(nb::module_& module);
void bind_batches(nb::module_& module);
void bind_fields(nb::module_& module);
void bind_tasks(nb::module_& module);
void bind_engine(nb::module_& module);

}  // namespace headrace::bindings
