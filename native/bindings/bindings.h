// What the files of the extension module share.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <memory>
#include <string_view>

#include "core/memory.h"
#include "io/file_list.h"
#include "render/workspace.h"

namespace headrace::bindings {

namespace nb = nanobind;

using Indices = nb::ndarray<const int64_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
// One dimension for encoded bytes; (H, W, C) or (T, H, W, C) for pixels.
using InputArray = nb::ndarray<const uint8_t, nb::device::cpu>;
using OutputArray = nb::ndarray<nb::numpy, uint8_t>;

// nanobind's own shared pointers take the GIL when released, which native threads must not do.
struct Files {
  std::shared_ptr<const FileList> list;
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

Level find_level(std::string_view name);
// The calling thread's own.
Workspace& thread_workspace(const Level& level);
Input to_input(const InputArray& array, int orientation);
// An array over `bytes`, which keeps `owner` alive.
OutputArray share(Bytes bytes, std::shared_ptr<Memory> owner);
nb::tuple to_tuple(const Shape& shape);

void bind_programs(nb::module_& module);
void bind_files(nb::module_& module);
void bind_engine(nb::module_& module);

}  // namespace headrace::bindings
