// Building programs, and running one on a single image, mask or set of boxes.
#include <nanobind/stl/map.h>
#include <nanobind/stl/variant.h>

#include "bindings/bindings.h"
#include "steps/steps.h"

namespace headrace::bindings {
namespace {

using Key = std::array<uint64_t, 3>;
using Corners = nb::ndarray<const double, nb::shape<-1, 4>, nb::device::cpu>;

struct Buffers {
  explicit Buffers(size_t spares) : pool(std::make_shared<BufferPool>(spares)) {}
  std::shared_ptr<BufferPool> pool;
};

// Makes the first view.
nb::tuple run(const Program& program, const InputArray& image, int orientation, const Key& key,
              std::string_view level, const Buffers* buffers) {
  const Input input = to_input(image, orientation);
  Workspace& workspace = thread_workspace(find_instruction_set(level));
  std::shared_ptr<Memory> result;
  size_t bytes = 0;
  Scene scene;
  {
    const WithoutGil without_gil;
    Stopwatch stopwatch;
    scene = plan_scene(program, input, {key[0], key[1], key[2]});
    const Stacks stacks(scene, 1);
    bytes = stacks.bytes();
    result = buffers != nullptr ? buffers->pool->take(bytes) : std::make_shared<Memory>(bytes);
    workspace.render(scene, {stacks, result->data()}, stopwatch);
    workspace.trim();  // this thread may never come back
  }
  return nb::make_tuple(share(result->bytes().first(bytes), result),
                        to_tuple(scene.pictures.at(0).shape), scene.origin);
}

// Returns the corners of the boxes that are left, end to end, and their numbers.
nb::tuple move_boxes(const Program& program, const Corners& given, const Origin& origin,
                     const Key& key) {
  std::vector<Box> boxes(given.shape(0));
  for (int64_t n = 0; Box& box : boxes) {
    box = {{given(n, 0), given(n, 1)}, {given(n, 2), given(n, 3)}, n};
    ++n;
  }
  Planner planner(program, origin, {key[0], key[1], key[2]}, std::move(boxes));
  planner.run(program.views.at(0).steps);
  std::vector<double> corners;
  std::vector<int64_t> numbers;
  for (const auto& [low, high, number] : planner.boxes()) {
    corners.insert(corners.end(), {low.x, low.y, high.x, high.y});
    numbers.push_back(number);
  }
  return nb::make_tuple(to_array(corners), to_array(numbers));
}

// Returns the (2, 3) matrix that moves a point (x, y, 1), row by row, and the new height and width.
nb::tuple movement(const Program& program, const Origin& origin, const Key& key) {
  Planner planner(program, origin, {key[0], key[1], key[2]});
  planner.run(program.views.at(0).steps);
  const auto [horizontal, vertical, shift] = planner.moved();
  const std::vector<double> matrix{horizontal.x, vertical.x, shift.x,
                                   horizontal.y, vertical.y, shift.y};
  return nb::make_tuple(to_array(matrix),
                        nb::make_tuple(planner.size().height, planner.size().width));
}

Origin upright(Origin origin) {
  Size& size = origin.shape.size;
  if (origin.orientation >= 5) size = {size.width, size.height};
  return {origin.shape, 1};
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

  nb::class_<OutputFormat>(module, "OutputFormat")
      .def(nb::init<Dtype, bool, std::vector<float>, std::vector<float>>());
  nb::class_<View>(module, "View").def(nb::init<std::vector<Step>, OutputFormat>());

  nb::class_<Origin>(module, "Origin")
      .def_prop_ro("shape", [](const Origin& self) { return to_tuple(self.shape); })
      .def_ro("orientation", &Origin::orientation)
      .def("upright", upright);

  nb::class_<Buffers>(module, "Buffers").def(nb::init<size_t>());

  nb::class_<Program>(module, "Program")
      .def(nb::init<int, bool, int64_t, bool, std::vector<View>, bool>())
      .def("run", run, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg("buffers") = nb::none())
      .def("move_boxes", move_boxes)
      .def("movement", movement);

  module.def("check_pixel_limit", [](int height, int width, int64_t max_pixels) {
    check_pixel_limit("the image is", {height, width}, max_pixels);
  });
}

}  // namespace headrace::bindings
