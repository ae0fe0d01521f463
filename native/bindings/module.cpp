#include <unistd.h>

#include <climits>
#include <stdexcept>

#include "bindings/bindings.h"
#include "core/errors.h"
#include "plan/permutation.h"

namespace headrace::bindings {
namespace {

[[gnu::noinline]] void restore_or_sleep(PyThreadState* state) {
  struct SleepIfUnwound {
    bool restored = false;
    ~SleepIfUnwound() {
      if (restored) return;
      while (true) pause();
    }
  } guard;
  PyEval_RestoreThread(state);
  guard.restored = true;
}

void permute(const nb::ndarray<int64_t, nb::ndim<1>, nb::c_contig>& positions, uint64_t size,
             uint64_t seed, uint64_t epoch, uint64_t stream) {
  const std::span values(positions.data(), positions.size());
  for (const int64_t position : values) {
    if (static_cast<uint64_t>(position) >= size) throw std::out_of_range("position out of range");
  }
  Permutation(size, {seed, epoch, stream}).apply(values);
}

// As `permute`, but each position has a size and a stream of its own.
void permute_each(const nb::ndarray<int64_t, nb::ndim<1>, nb::c_contig>& positions,
                  const Indices& sizes, uint64_t seed, uint64_t epoch, const Indices& streams) {
  if (sizes.size() != positions.size() || streams.size() != positions.size()) {
    throw std::invalid_argument("each position needs a size and a stream");
  }
  for (size_t n = 0; n < positions.size(); ++n) {
    if (positions(n) < 0 || positions(n) >= sizes(n))
      throw std::out_of_range("position out of range");
    if (sizes(n) == 1) continue;
    Permutation(sizes(n), {seed, epoch, static_cast<uint64_t>(streams(n))})
        .apply({&positions(n), 1});
  }
}

// The start of Arrow's C data interface, whose layout is fixed.
struct ArrowArray {
  int64_t length;
  int64_t null_count;
  int64_t offset;
  int64_t buffer_count;
  int64_t child_count;
  const void** buffers;
  const ArrowArray** children;
};

// The memory of a Pillow image, which exports itself as an Arrow array of bytes, or of lists of
// them.
OutputArray exported_bytes(const nb::capsule& exported) {
  const auto* array = static_cast<const ArrowArray*>(exported.data("arrow_array"));
  if (array->child_count == 1) array = array->children[0];
  const auto* values = static_cast<const uint8_t*>(array->buffers[1]) + array->offset;
  return OutputArray(const_cast<uint8_t*>(values), {static_cast<size_t>(array->length)}, exported);
}

nb::capsule keep(std::shared_ptr<const void> owner) {
  using Owner = std::shared_ptr<const void>;
  return {std::make_unique<Owner>(std::move(owner)).release(), [](void* held) noexcept {
            const std::unique_ptr<Owner> released(static_cast<Owner*>(held));
          }};
}

// What a memoryview of a sample refers to. It costs far less than an array.
void bind_content(nb::module_& module) {
  const getbufferproc lend = [](PyObject* self, Py_buffer* view, int flags) {
    const Bytes bytes = nb::inst_ptr<Content>(self)->bytes;
    return PyBuffer_FillInfo(view, self, const_cast<uint8_t*>(bytes.data()),
                             static_cast<Py_ssize_t>(bytes.size()), 0, flags);
  };
  const std::array<PyType_Slot, 2> slots = {{{Py_bf_getbuffer, reinterpret_cast<void*>(lend)}, {}}};
  const nb::class_<Content> content(module, "Content", nb::type_slots(slots.data()));
}

ValueType type_of(const InputArray& array) {
  if (array.dtype() == nb::dtype<uint8_t>()) return ValueType::uint8;
  if (array.dtype() == nb::dtype<uint16_t>()) return ValueType::uint16;
  if (array.dtype() == nb::dtype<int16_t>()) return ValueType::int16;
  if (array.dtype() == nb::dtype<float>()) return ValueType::float32;
  throw std::invalid_argument("values of a type that no codec reads");
}

}  // namespace

WithoutGil::~WithoutGil() { restore_or_sleep(state_); }

InstructionSet find_instruction_set(std::string_view name) {
  for (const InstructionSet& set : instruction_sets()) {
    if (set.name == name) return set;
  }
  throw std::invalid_argument("this processor lacks that instruction set");
}

Workspace& thread_workspace(const InstructionSet& set) {
  thread_local std::optional<Workspace> workspace;
  thread_local std::string_view name;
  if (!workspace || name != set.name) workspace.emplace(set);
  name = set.name;
  return *workspace;
}

Input to_input(const InputArray& array, int orientation) {
  const size_t axes = array.ndim();
  const ValueType type = type_of(array);
  const auto* data = static_cast<const uint8_t*>(array.data());
  if (axes == 1 && type == ValueType::uint8 && (array.size() <= 1 || array.stride(0) == 1))
    return Bytes(data, array.size());
  if ((axes != 3 && axes != 4) || array.size() == 0) {
    throw std::invalid_argument("neither bytes nor pixels");
  }
  const auto length = [&](size_t from_last) {
    return static_cast<int>(std::min<size_t>(array.shape(axes - from_last), INT_MAX));
  };
  const Shape shape{axes == 4 ? length(4) : 0, {length(3), length(2)}, length(1)};
  const auto stride = [&](size_t axis) {
    return array.stride(axis) * static_cast<ptrdiff_t>(array.itemsize());
  };
  return Decoded{
      {data, shape, stride(0), stride(axes - 3), stride(axes - 2), stride(axes - 1), type},
      orientation,
      true};
}

OutputArray share(Bytes bytes, std::shared_ptr<const void> owner) {
  return OutputArray(const_cast<uint8_t*>(bytes.data()), {bytes.size()}, keep(std::move(owner)));
}

nb::any stored_image(const Input& image, std::shared_ptr<const void> owner, BytesAs form) {
  if (const auto* bytes = std::get_if<Bytes>(&image)) {
    if (form == BytesAs::copy) return nb::borrow<nb::any>(to_bytes(*bytes));
    PyObject* view = PyMemoryView_FromObject(nb::cast(Content{*bytes, std::move(owner)}).ptr());
    if (view == nullptr) throw nb::python_error();
    return nb::steal<nb::any>(view);
  }
  const Pixels& pixels = std::get<Decoded>(image).pixels;
  const auto [frames, size, channels] = pixels.shape;
  const auto length = [](int value) { return static_cast<size_t>(value); };
  const std::array shape{length(frames), length(size.height), length(size.width), length(channels)};
  const std::array<int64_t, 4> strides{pixels.frame_stride, pixels.row_stride, pixels.pixel_stride,
                                       pixels.channel_stride};
  const size_t first = frames == 0 ? 1 : 0;  // a still image has no time axis
  OutputArray array(const_cast<uint8_t*>(pixels.data), shape.size() - first, &shape[first],
                    keep(std::move(owner)), &strides[first]);
  return nb::borrow<nb::any>(array.cast());
}

std::vector<int> axes_of(const Shape& shape) {
  const auto [height, width] = shape.size;
  if (shape.frames == 0) return {height, width, shape.channels};
  return {shape.frames, height, width, shape.channels};
}

Rendered to_rendered(const FieldResult& result) {
  return {share(result.pixels, result.memory), axes_of(result.shape)};
}

}  // namespace headrace::bindings

NB_MODULE(_native, module) {
  using namespace headrace;
  using namespace headrace::bindings;
  // Daemon threads may rightly still hold our objects when Python exits.
  nb::set_leak_warnings(false);
  const nb::exception<SampleFailure> sample_failure(module, "SampleFailure");
  const nb::exception<BatchTooLarge> too_large(module, "BatchTooLarge", PyExc_MemoryError);

  module.def("instruction_sets", [] {
    std::vector<std::string_view> names;
    for (const InstructionSet& set : instruction_sets()) names.push_back(set.name);
    return names;
  });
  module.def("permute_each", permute_each, nb::arg("positions").noconvert(), nb::arg("sizes"),
             nb::arg("seed"), nb::arg("epoch"), nb::arg("streams"));
  module.def("permute", permute, nb::arg("positions").noconvert(), nb::arg("size"), nb::arg("seed"),
             nb::arg("epoch"), nb::arg("stream"));
  module.def("exported_bytes", exported_bytes,
             nb::sig("def exported_bytes(capsule: object, /) -> NDArray[numpy.uint8]"));
  bind_content(module);
  bind_programs(module);
  bind_sample_indexes(module);
  bind_image_sizes(module);
  bind_records(module);
  bind_tars(module);
  bind_splitters(module);
  bind_cql(module);
  bind_files(module);
  bind_batches(module);
  bind_fields(module);
  bind_tasks(module);
  bind_videos(module);
  bind_engine(module);
  bind_image_lists(module);
}
