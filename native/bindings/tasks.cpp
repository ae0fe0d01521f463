// A task while one of Python's threads has it.
#include <algorithm>

#include "bindings/bindings.h"

namespace headrace::bindings {
namespace {

using Canvas = std::optional<std::pair<int, int>>;

// Copying more than this would hold the GIL for longer than releasing and retaking it costs.
constexpr size_t kMostCopied = size_t{256} << 10;

Features& features_of(const TaskHandle& self) {
  return self.task.batch->slots()[self.task.slot].features;
}

void set_image(TaskHandle& self, const Input& image, Content content) {
  self.task.sample.image = image;
  self.task.content = std::move(content);
  self.task.long_video.clear();
  self.task.is_read = self.task.has_image = true;
}

Field& add_field(TaskHandle& self, std::string name, FieldKind kind, const Canvas& canvas) {
  Field& field = self.task.sample.fields.emplace_back();
  field.name = std::move(name);
  field.kind = kind;
  if (canvas) field.canvas = Size{canvas->first, canvas->second};
  return field;
}

Bytes span_of(const Input& input) {
  const auto* decoded = std::get_if<Decoded>(&input);
  return decoded != nullptr ? decoded->pixels.span() : std::get<Bytes>(input);
}

// Points `input` at a copy of its bytes.
Content copy_of(Input& input, const Allocate& allocate) {
  const Bytes borrowed = span_of(input);
  const std::shared_ptr<Memory> memory = allocate(borrowed.size());
  std::ranges::copy(borrowed, memory->data());
  const Bytes copy = memory->bytes().first(borrowed.size());
  if (auto* decoded = std::get_if<Decoded>(&input)) {
    decoded->pixels.data = copy.data() + (decoded->pixels.data - borrowed.data());
  } else {
    input = copy;
  }
  return {copy, memory};
}

// Copies the arrays that the task borrows, if they are small. Returns whether it then borrows none.
bool detach(TaskHandle& self) {
  Task& task = self.task;
  const bool borrows_image = task.has_image && !task.content.owner;
  size_t borrowed = borrows_image ? span_of(task.sample.image).size() : 0;
  for (const Field& field : task.sample.fields) {
    if (!field.owner) borrowed += span_of(field.pixels).size();
  }
  if (borrowed > kMostCopied && task.is_read) return false;  // only the engine reads an image
  if (borrows_image) task.content = copy_of(task.sample.image, task.batch->allocate());
  for (Field& field : task.sample.fields) {
    if (field.owner || span_of(field.pixels).empty()) continue;
    field.owner = copy_of(field.pixels, task.batch->allocate()).owner;
  }
  return true;
}

// Returns false if the sample has failed.
bool process_here(TaskHandle& self) {
  const WithoutGil without_gil;
  Stopwatch stopwatch;
  self.task.need = Need::nothing;
  if (self.task.needs_reading()) {
    Storage storage;
    read(self.task, storage, stopwatch);
  }
  process(self.task, thread_workspace(self.instruction_set), stopwatch);
  self.add_times(stopwatch);
  return self.task.batch->slots()[self.task.slot].failure.empty();
}

}  // namespace

void bind_tasks(nb::module_& module) {
  nb::enum_<Need>(module, "Need")
      .value("nothing", Need::nothing)
      .value("fetch", Need::fetch)
      .value("prepare", Need::prepare)
      .value("decode", Need::decode)
      .value("frames", Need::frames);

  nb::class_<TaskHandle>(module, "Task")
      .def_prop_ro("batch_id",
                   [](const TaskHandle& self) { return BatchHandle{self.task.batch}.id(); })
      .def_prop_ro("slot", [](const TaskHandle& self) { return self.task.slot; })
      .def_prop_ro("need", [](const TaskHandle& self) { return self.task.need; })
      .def_prop_ro("program", [](const TaskHandle& self) { return self.task.program; })
      .def_prop_ro("declined", [](const TaskHandle& self) { return self.task.declined; })
      .def_prop_ro("declined_field",
                   [](const TaskHandle& self) { return self.task.declined_field; })
      .def_prop_rw(
          "prepared", [](const TaskHandle& self) { return self.task.prepared; },
          [](TaskHandle& self, bool prepared) { self.task.prepared = prepared; })
      .def_prop_ro("has_long_video",
                   [](const TaskHandle& self) { return !self.task.long_video.empty(); })
      .def("image",
           [](const TaskHandle& self) {
             return stored_image(self.task.sample.image, self.task.content.owner, BytesAs::copy);
           })
      .def("features", [](const TaskHandle& self) { return FeatureRows{{features_of(self)}}; })
      .def("set_stored",
           [](TaskHandle& self, StoredSample& stored) {
             set_image(self, stored.image, stored.content);
             features_of(self) = std::move(stored.features);
           })
      .def("set_bytes",
           [](TaskHandle& self, const nb::bytes& file) {
             const Bytes bytes = to_span(file);
             set_image(self, bytes, {bytes, hold(file)});
           })
      .def("set_path",
           [](TaskHandle& self, const nb::bytes& path) { self.task.read_from(to_string(path)); })
      // It borrows the array: keep that alive until detach() or process().
      .def("set_array", [](TaskHandle& self, const InputArray& array,
                           int orientation) { set_image(self, to_input(array, orientation), {}); })
      // A field that these two give is valid until the next is added.
      .def("add_field", add_field, nb::rv_policy::reference_internal)
      .def(
          "field",
          [](TaskHandle& self, size_t number) -> Field& {
            return self.task.sample.fields.at(number);
          },
          nb::rv_policy::reference_internal)
      .def("detach", detach)
      .def("process", process_here);
}

}  // namespace headrace::bindings
