// What Python's threads need to make a sample's list of images, one image at a time.
#include <nanobind/stl/variant.h>

#include "bindings/bindings.h"
#include "core/errors.h"

namespace headrace::bindings {
namespace {

// Runs a program with the random values of the task's sample. If the image is one for Pillow, this
// returns the reason why a codec has declined it, which is empty if none has recognized it.
std::variant<Rendered, std::string> render_alone(TaskHandle& self, const Program& program,
                                                 const InputArray& image, int orientation) try {
  const Sample sample{to_input(image, orientation), {}};
  const Batch& batch = *self.task.batch;
  FieldResult result;
  {
    const WithoutGil without_gil;
    Workspace& workspace = thread_workspace(self.instruction_set);
    Stopwatch stopwatch;
    const auto plan = workspace.plan(program, sample, batch.key(self.task.position));
    if (!plan) return "";
    result = workspace.render(plan->image, batch.allocate(), stopwatch);
    self.add_times(stopwatch);
  }
  return to_rendered(result);
} catch (const Declined& reason) {
  return reason.what();
}

}  // namespace

void bind_image_lists(nb::module_& module) {
  module.def("render_alone", render_alone);
  module.def("skip_program", [](TaskHandle& self) { ++self.task.program; });
  module.def("make_ragged", [](const BatchHandle& self) { self.batch->make_ragged(); });
  module.def("has_own_image", [](const BatchHandle& self, size_t slot) {
    return self.batch->slots().at(slot).result.image.memory != nullptr;
  });
}

}  // namespace headrace::bindings
