// The fields that follow a task's image.
#include <algorithm>
#include <stdexcept>

#include "bindings/bindings.h"
#include "codecs/instances/codec.h"

namespace headrace::bindings {
namespace {

using Numbers = nb::ndarray<const double, nb::c_contig, nb::device::cpu>;
using Polygon = nb::ndarray<const double, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

void add_polygons(Instances& self, const std::vector<Polygon>& polygons) {
  std::vector<std::span<const double>> spans;
  spans.reserve(polygons.size());
  for (const Polygon& polygon : polygons) spans.emplace_back(polygon.data(), polygon.size());
  self.add_polygons(spans);
}

void draw(const Instances& self, const nb::ndarray<uint8_t, nb::c_contig, nb::device::cpu>& masks) {
  const auto [height, width] = self.size();
  if (masks.size() != static_cast<size_t>(self.size().area()) * self.count()) {
    throw std::invalid_argument("the array is not of the masks' size");
  }
  const WithoutGil without_gil;
  uint8_t* to = masks.data();
  InstanceRows rows;
  for (int instance = 0; instance < self.count(); ++instance) {
    rows.open(self, instance, {0, 0, height, width});
    for (int y = 0; y < height; ++y) to = std::copy_n(rows.row(y)[0], width, to);
  }
}

void set_numbers(Field& self, const Numbers& numbers, std::optional<BoxFormat> format,
                 bool relative, bool integers) {
  if (numbers.size() % (self.kind == FieldKind::boxes ? 4 : 2) != 0) {
    throw std::invalid_argument("the last box or point is not whole");
  }
  self.numbers.assign(numbers.data(), numbers.data() + numbers.size());
  self.format = format;
  self.relative = relative;
  self.integers = integers;
}

}  // namespace

void bind_fields(nb::module_& module) {
  nb::enum_<FieldKind>(module, "FieldKind")
      .value("image", FieldKind::image)
      .value("mask", FieldKind::mask)
      .value("boxes", FieldKind::boxes)
      .value("keypoints", FieldKind::keypoints);
  nb::enum_<BoxFormat>(module, "BoxFormat")
      .value("xyxy", BoxFormat::xyxy)
      .value("xywh", BoxFormat::xywh)
      .value("cxcywh", BoxFormat::cxcywh);

  nb::class_<Instances>(module, "Instances")
      .def("__init__",
           [](Instances* self, int height, int width) { new (self) Instances({height, width}); })
      .def("add_polygons", add_polygons)
      .def("add_runs", [](Instances& self, const Indices& runs) { self.add_runs(to_span(runs)); })
      .def("add_compressed",
           [](Instances& self, const nb::bytes& text) { self.add_compressed(to_string(text)); })
      .def("draw", draw, nb::arg().noconvert());

  nb::class_<Field>(module, "Field")
      .def_rw("only_if_rotated", &Field::only_if_rotated)
      .def_rw("drawn_upright", &Field::drawn_upright)
      .def_rw("is_stack", &Field::is_stack)
      .def_rw("joins_batch", &Field::joins_batch)
      // It borrows the array: keep that alive until the task's detach() or process().
      .def("set_array",
           [](Field& self, const InputArray& array, int orientation) {
             self.pixels = to_input(array, orientation);
             self.owner.reset();
           })
      .def("set_bytes",
           [](Field& self, const nb::bytes& file) {
             self.pixels = to_span(file);
             self.owner = hold(file);
           })
      .def("set_path",
           [](Field& self, const nb::bytes& path) { self.unread_path = to_string(path); })
      .def("set_instances",
           [](Field& self, const Instances& instances) {
             auto own = std::make_shared<const Instances>(instances);
             self.pixels = own.get();
             self.owner = std::move(own);
           })
      .def("set_numbers", set_numbers);
}

}  // namespace headrace::bindings
