// Building programs, and running one on a single image.
#include <nanobind/stl/map.h>
#include <nanobind/stl/variant.h>

#include "bindings/bindings.h"
#include "codecs/jpeg/markers.h"
#include "core/errors.h"
#include "engine/buffer_pool.h"
#include "steps/steps.h"

namespace headrace::bindings {
namespace {

struct Buffers {
  explicit Buffers(size_t spares) : pool(std::make_shared<BufferPool>(spares)) {}
  std::shared_ptr<BufferPool> pool;
};

// For a program that needs no random values. If the image is one for Pillow, this returns the
// reason why a codec has declined it, which is empty if none has recognized it.
std::variant<Rendered, std::string> run(const Program& program, const InputArray& image,
                                        int orientation, std::string_view instruction_set,
                                        const Buffers* buffers) try {
  const Sample sample{to_input(image, orientation), {}};
  Workspace& workspace = thread_workspace(find_instruction_set(instruction_set));
  const auto allocate = [&](size_t size) {
    return buffers != nullptr ? buffers->pool->take(size) : new_memory(size);
  };
  FieldResult result;
  {
    const WithoutGil without_gil;
    Stopwatch stopwatch;
    const auto plan = workspace.plan(program, sample, {});
    if (!plan) return "";
    result = workspace.render(plan->image, allocate, stopwatch);
    workspace.trim();  // this thread may never come back
  }
  return to_rendered(result);
} catch (const Declined& reason) {
  return reason.what();
}

}  // namespace

void bind_programs(nb::module_& module) {
  nb::enum_<Dtype>(module, "Dtype")
      .value("uint8", Dtype::uint8)
      .value("float32", Dtype::float32)
      .value("float16", Dtype::float16)
      .value("bfloat16", Dtype::bfloat16);

  nb::class_<Step>(module, "Step")
      .def("__init__", [](Step* self, const std::string& name, decltype(Arguments::fields) fields,
                          decltype(Arguments::branches) branches, int random_step) {
        new (self) Step(make_step(name, {std::move(fields), std::move(branches)}, random_step));
      });

  using Floats = std::vector<float>;
  nb::class_<OutputFormat>(module, "OutputFormat")
      .def(nb::init<Dtype, bool, Floats, Floats, Floats, Floats>());
  nb::class_<View>(module, "View").def(nb::init<std::vector<Step>, OutputFormat>());

  nb::enum_<Annotations>(module, "Annotations")
      .value("unknown", Annotations::unknown)
      .value("stored", Annotations::stored)
      .value("upright", Annotations::upright);
  nb::enum_<Alpha>(module, "Alpha")
      .value("drop", Alpha::drop)
      .value("keep", Alpha::keep)
      .value("add", Alpha::add);
  nb::class_<DecodeOptions>(module, "DecodeOptions")
      .def(nb::init<bool, bool, bool, bool, Alpha, std::vector<uint8_t>, std::vector<uint8_t>>(),
           "exif"_a, "draft"_a, "scales_levels"_a, "declines_alpha"_a, "alpha"_a, "background"_a,
           "deep_levels"_a)
      .def_rw("clips_deep_grey", &DecodeOptions::clips_deep_grey)
      .def_rw("only_grey_or_rgb", &DecodeOptions::only_grey_or_rgb)
      .def("ask_for_floats", [](DecodeOptions& self, float low, float high) {
        self.as_floats = true;
        self.float_range = {low, high};
      });
  nb::class_<Buffers>(module, "Buffers")
      .def(nb::init<size_t>())
      .def("take", [](const Buffers& self, size_t size) {
        const auto memory = self.pool->take(size);
        return share({memory->data(), size}, memory);
      });

  nb::class_<Program>(module, "Program")
      .def(nb::init<int, int64_t, DecodeOptions, Annotations, std::vector<View>, OutputFormat>())
      .def("run", run, "image"_a, "orientation"_a, "instruction_set"_a, "buffers"_a = nb::none());

  module.def("check_scan_limit",
             [](const nb::bytes& file) { jpeg::check_scan_limit(to_span(file)); });
  module.def("check_pixel_limit", [](int height, int width, int64_t max_pixels) {
    check_pixel_limit("the image is", {height, width}, max_pixels);
  });
}

}  // namespace headrace::bindings
