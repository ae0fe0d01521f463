// What Python takes out of a finished batch, and the loan of pinned memory to one.
#include <nanobind/stl/map.h>

#include <algorithm>
#include <stdexcept>

#include "backends/cpu/backend.h"
#include "backends/cuda/backend.h"
#include "bindings/bindings.h"
#include "core/forks.h"

namespace headrace::bindings {
namespace {

using Axes = std::vector<int>;
using Layouts = std::vector<std::pair<size_t, Axes>>;  // each view's offset and shape

// Returns each failed slot's message and clears it, so that the slot can be tried again.
std::map<size_t, std::string> take_failures(const BatchHandle& self) {
  std::map<size_t, std::string> failures;
  for (size_t n = 0; n < self.batch->slots().size(); ++n) {
    std::string& failure = self.batch->slots()[n].failure;
    if (!failure.empty()) failures[n] = std::exchange(failure, {});
  }
  return failures;
}

// The first slot whose shape in some view differs from slot 0's, and the two shapes.
std::optional<std::tuple<size_t, Axes, Axes>> mismatch(const BatchHandle& self) {
  const auto& slots = self.batch->slots();
  for (size_t n = 1; n < slots.size(); ++n) {
    const auto& first = slots[0].stacks;
    const auto& other = slots[n].stacks;
    if (!first || !other || first == other) continue;
    const auto [one, another] = std::ranges::mismatch(first->all(), other->all());
    return std::tuple(n, axes_of(one->shape), axes_of(another->shape));
  }
  return std::nullopt;
}

bool is_whole(const BatchHandle& self) {
  const auto failed = [](const Batch::Slot& slot) { return !slot.failure.empty(); };
  return self.batch->all_placed() && std::ranges::none_of(self.batch->slots(), failed);
}

// A stack's shape starts with `count`, unless that is 0.
Layouts describe(const std::optional<Stacks>& stacks, bool channels_first, size_t count) {
  if (!stacks) throw std::logic_error("the batch has no images");
  Layouts described;
  for (const auto& [shape, bytes, offset] : stacks->all()) {
    Axes axes = axes_of(shape);
    if (channels_first) std::rotate(axes.end() - 3, axes.end() - 1, axes.end());
    if (count > 0) axes.insert(axes.begin(), static_cast<int>(count));
    described.emplace_back(offset, std::move(axes));
  }
  return described;
}

Layouts stacks(const BatchHandle& self, bool channels_first) {
  return describe(self.batch->stacks(), channels_first, self.batch->slots().size());
}

auto ragged_images(const BatchHandle& self, bool channels_first) {
  std::vector<std::pair<OutputArray, Layouts>> samples;
  for (const Batch::Slot& slot : self.batch->slots()) {
    samples.emplace_back(to_rendered(slot.result.image).first,
                         describe(slot.stacks, channels_first, 0));
  }
  return samples;
}

OutputArray images(const BatchHandle& self) {
  const auto& backend = dynamic_cast<const CpuBackend&>(self.batch->backend());
  if (!backend.buffer()) throw std::logic_error("the batch has no images of its own");
  return share(backend.images(), backend.buffer());
}

// What the slot's last program has made for a Map.
Rendered take_image(const BatchHandle& self, size_t slot) {
  return to_rendered(std::exchange(self.batch->slots().at(slot).result.image, {}));
}

// The stored image's EXIF orientation and its (H, W), then the (H, W) after the last program.
auto geometry(const BatchHandle& self, size_t slot) {
  const auto& [origin, image, fields] = self.batch->slots().at(slot).result;
  const auto sides = [](Size size) { return std::pair(size.height, size.width); };
  return std::tuple(origin.orientation, sides(origin.shape.size), sides(image.shape.size));
}

// For each slot, four numbers: its image's upright (H, W), and the (top, left) of Buckets' crop.
auto bucket_crops(const BatchHandle& self) {
  std::vector<int64_t> numbers;
  for (const Batch::Slot& slot : self.batch->slots()) {
    numbers.insert(numbers.end(), {slot.original_size.height, slot.original_size.width,
                                   slot.bucket_crop.top(), slot.bucket_crop.left()});
  }
  return to_array(numbers);
}

// For each field: None if it was left alone, its bytes and shape, or its numbers, which boxes
// or keypoints are left, and whether they are mirrored.
std::vector<nb::any> take_fields(const BatchHandle& self, size_t slot) {
  std::vector<nb::any> fields;
  for (const auto& field : std::exchange(self.batch->slots().at(slot).result.fields, {})) {
    nb::object made = nb::none();
    if (field && field->memory) made = nb::cast(to_rendered(*field));
    if (field && !field->memory)
      made = nb::make_tuple(to_array(field->numbers), field->kept, field->mirrored);
    fields.push_back(nb::borrow<nb::any>(made));
  }
  return fields;
}

std::vector<nb::any> take_stored(const BatchHandle& self) {
  std::vector<nb::any> images;
  for (Batch::Slot& slot : self.batch->slots()) {
    if (!slot.owner) throw std::logic_error("the slot has no image");
    images.push_back(stored_image(slot.stored, std::move(slot.owner), BytesAs::view));
  }
  return images;
}

// Moves the features out of those slots. put_features() moves them back.
FeatureRows take_features(const BatchHandle& self, const Indices& slots) {
  FeatureRows taken;
  taken.rows.reserve(slots.size());
  for (const int64_t slot : to_span(slots)) {
    taken.rows.push_back(std::move(self.batch->slots().at(slot).features));
  }
  return taken;
}

void put_features(const BatchHandle& self, const Indices& slots, FeatureRows& taken) {
  for (size_t n = 0; n < slots.size(); ++n) {
    self.batch->slots().at(slots(n)).features = std::move(taken.rows.at(n));
  }
}

using LentArray = nb::ndarray<uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using Values = nb::ndarray<const uint32_t, nb::shape<kMaxChannels, 256>, nb::c_contig>;

// Keeps an array alive for as long as a batch's threads may write to it. They can't hold it
// themselves, because letting go takes the GIL.
class Loan {
 public:
  Loan(const BatchHandle& batch, const LentArray& memory) : batch_(batch.batch) { move_to(memory); }
  Loan(const Loan&) = delete;
  Loan& operator=(const Loan&) = delete;
  ~Loan() { end(); }

  void move_to(const LentArray& memory) {
    batch().backend().borrow({memory.data(), memory.size()});
    memory_ = memory;
  }

  // A forked child skips the lock, since the threads that hold it don't exist there.
  void end() {
    if (batch_ && !process_.inherited()) batch_->stop_writing();
    batch_.reset();
  }

  size_t room_needed() const { return batch().backend().size(); }

  // Returns the sizes of the packed batch, its reply and the scratch. Each launch has its kernel,
  // its tiles, the threads in a tile, the offset of its entries, and their number.
  auto seal(const Values& values, uint32_t value_bytes, bool channels_first,
            bool only_check) const {
    const auto& stacks = batch().stacks();
    const Shape shape = stacks ? stacks->all().front().shape : Shape{};
    cuda::Head head{{},
                    value_bytes,
                    channels_first ? 1U : 0U,
                    static_cast<uint32_t>(shape.frame_count()),
                    static_cast<uint32_t>(shape.channels)};
    std::memcpy(&head.values, values.data(), sizeof head.values);
    const cuda::Manifest manifest = cuda_backend().packed().seal(head, only_check);
    std::vector<std::tuple<const char*, uint32_t, int, uint64_t, uint32_t>> launches;
    launches.reserve(manifest.launches.size());
    for (const auto& [kernel, tiles, entries, count] : manifest.launches) {
      launches.emplace_back(cuda::kKernelNames[static_cast<size_t>(kernel)], tiles,
                            cuda::kTileThreads, entries, count);
    }
    return std::tuple(manifest.size, cuda_backend().packed().reply_size(), manifest.scratch,
                      launches);
  }

  std::vector<size_t> take_decode_failures() const { return cuda_backend().take_decode_failures(); }

  std::vector<const char*> reasons_for_cpu() const {
    std::vector<const char*> reasons = cuda_backend().reasons_for_cpu();
    std::erase(reasons, nullptr);
    return reasons;
  }

 private:
  Batch& batch() const {
    if (!batch_) throw std::logic_error("the loan has ended");
    return *batch_;
  }

  CudaBackend& cuda_backend() const { return dynamic_cast<CudaBackend&>(batch().backend()); }

  Process process_;
  std::shared_ptr<Batch> batch_;
  LentArray memory_;
};

// Exports bytes on a GPU by DLPack. It neither owns them nor waits for any stream.
auto device_array(uintptr_t address, const std::vector<size_t>& shape, int device) {
  return nb::ndarray<nb::array_api, uint8_t>(
      reinterpret_cast<void*>(address),  // NOLINT(performance-no-int-to-ptr)
      shape.size(), shape.data(), nb::none(), nullptr, nb::dtype<uint8_t>(),
      nb::device::cuda::value, device);
}

}  // namespace

void bind_batches(nb::module_& module) {
  nb::class_<BatchHandle>(module, "Batch")
      .def_prop_ro("id", &BatchHandle::id)
      .def("set_bucket",
           [](const BatchHandle& self, uint64_t bucket) { self.batch->set_bucket(bucket); })
      .def("bucket_crops", bucket_crops)
      .def("take_failures", take_failures)
      .def("mismatch", mismatch)
      .def("needs_second_try",
           [](const BatchHandle& self) { return self.batch->needs_second_try(); })
      .def("is_whole", is_whole)
      .def("stacks", stacks)
      .def("ragged_images", ragged_images)
      .def("images", images)
      .def("take_stored", take_stored)
      .def("take_features", take_features)
      .def("put_features", put_features)
      .def("take_image", take_image)
      .def("take_fields", take_fields)
      .def("field_stack",
           [](const BatchHandle& self, const std::string& name) {
             const auto stack = self.batch->field_stacks().whole(name);
             return stack ? std::optional(to_rendered(*stack).first) : std::nullopt;
           })
      .def("is_clip",
           [](const BatchHandle& self, size_t slot) {
             return self.batch->slots().at(slot).result.origin.shape.frames > 0;
           })
      .def("geometry", geometry);

  nb::class_<Loan>(module, "Loan")
      .def(nb::init<const BatchHandle&, const LentArray&>(), nb::arg(), nb::arg().noconvert())
      .def("move_to", &Loan::move_to, nb::arg().noconvert())
      .def("end", &Loan::end)
      .def("room_needed", &Loan::room_needed)
      .def("seal", &Loan::seal)
      .def("take_decode_failures", &Loan::take_decode_failures)
      .def("reasons_for_cpu", &Loan::reasons_for_cpu);

  module.def("device_array", device_array, nb::rv_policy::reference);
}

}  // namespace headrace::bindings
