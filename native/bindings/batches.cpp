// What Python takes out of a finished batch, and the loan of pinned memory to one.
#include <unistd.h>

#include <algorithm>
#include <stdexcept>

#include "bindings/bindings.h"

namespace headrace::bindings {
namespace {

// Forgets them too, so that the slots can be tried again.
nb::dict take_failures(const BatchHandle& self) {
  nb::dict failures;
  for (size_t n = 0; n < self.batch->slots().size(); ++n) {
    std::string& failure = self.batch->slots()[n].failure;
    if (!failure.empty()) failures[nb::int_(n)] = std::exchange(failure, {});
  }
  return failures;
}

// The first slot whose shape in some view differs from slot 0's, and the two shapes.
std::optional<nb::tuple> mismatch(const BatchHandle& self) {
  const auto& slots = self.batch->slots();
  for (size_t n = 1; n < slots.size(); ++n) {
    const auto& first = slots[0].stacks;
    const auto& other = slots[n].stacks;
    if (!first || !other || first == other) continue;
    const auto [one, another] = std::ranges::mismatch(first->all(), other->all());
    return nb::make_tuple(n, to_tuple(one->shape), to_tuple(another->shape));
  }
  return std::nullopt;
}

bool is_whole(const BatchHandle& self) {
  const auto failed = [](const Batch::Slot& slot) { return !slot.failure.empty(); };
  return self.batch->all_placed() && std::ranges::none_of(self.batch->slots(), failed);
}

// Each view's offset and shape, which starts with `outer`.
nb::list describe(const std::optional<Stacks>& stacks, bool channels_first,
                  const std::vector<size_t>& outer) {
  if (!stacks) throw std::logic_error("the batch has no images");
  nb::list described;
  for (const auto& [shape, bytes, offset] : stacks->all()) {
    std::vector<size_t> axes = outer;
    if (shape.frames > 0) axes.push_back(shape.frames);
    axes.push_back(shape.size.height);
    axes.push_back(shape.size.width);
    axes.insert(axes.end() - (channels_first ? 2 : 0), shape.channels);
    described.append(nb::make_tuple(offset, nb::tuple(nb::cast(axes))));
  }
  return described;
}

nb::list stacks(const BatchHandle& self, bool channels_first) {
  return describe(self.batch->stacks(), channels_first, {self.batch->slots().size()});
}

nb::list ragged_images(const BatchHandle& self, bool channels_first) {
  nb::list samples;
  for (const Batch::Slot& slot : self.batch->slots()) {
    if (!slot.own) throw std::logic_error("the slot has no images of its own");
    samples.append(nb::make_tuple(share(slot.own->bytes(), slot.own),
                                  describe(slot.stacks, channels_first, {})));
  }
  return samples;
}

OutputArray images(const BatchHandle& self) {
  if (!self.batch->buffer()) throw std::logic_error("the batch has no images of its own");
  return share(self.batch->images(), self.batch->buffer());
}

nb::list take_stored(const BatchHandle& self) {
  nb::list images;
  for (Batch::Slot& slot : self.batch->slots()) {
    if (!slot.owner) throw std::logic_error("the slot has no image");
    images.append(stored_image(slot.stored, std::move(slot.owner), BytesAs::view));
  }
  return images;
}

FeatureRows take_features(const BatchHandle& self) {
  FeatureRows taken;
  taken.rows.reserve(self.batch->slots().size());
  for (Batch::Slot& slot : self.batch->slots()) taken.rows.push_back(std::move(slot.features));
  return taken;
}

void put_features(const BatchHandle& self, FeatureRows& taken) {
  auto& slots = self.batch->slots();
  if (taken.rows.size() != slots.size()) throw std::invalid_argument("each slot needs a row");
  for (size_t n = 0; n < slots.size(); ++n) slots[n].features = std::move(taken.rows[n]);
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
    batch().borrow({memory.data(), memory.size()});
    memory_ = memory;
  }

  // In a forked child, the lock's holders don't exist.
  void end() {
    if (batch_ && getpid() == process_) batch_->end_loan();
    batch_.reset();
  }

  size_t room_needed() const { return batch().room_needed(); }

  nb::tuple seal(const Values& values, uint32_t value_bytes, bool channels_first,
                 bool only_check) const {
    const auto& stacks = batch().stacks();
    const Shape shape = stacks ? stacks->all().front().shape : Shape{};
    cuda::Head head{{},
                    value_bytes,
                    channels_first ? 1U : 0U,
                    static_cast<uint32_t>(shape.frame_count()),
                    static_cast<uint32_t>(shape.channels)};
    std::memcpy(&head.values, values.data(), sizeof head.values);
    const cuda::Manifest manifest = batch().packed_batch().seal(head, only_check);
    nb::list launches;
    for (const auto& [kernel, tiles, entries, count] : manifest.launches) {
      launches.append(nb::make_tuple(cuda::kKernelNames[static_cast<size_t>(kernel)], tiles,
                                     cuda::kTileThreads, entries, count));
    }
    return nb::make_tuple(manifest.size, batch().packed_batch().reply_size(), manifest.scratch,
                          launches);
  }

  // The CPU decodes these slots when they are sent again.
  std::vector<size_t> take_doubts() const {
    std::vector<size_t> doubts;
    for (size_t n = 0; n < batch().slots().size(); ++n) {
      if (!batch().packed_batch().doubted(n)) continue;
      batch().slots()[n].doubted = true;
      batch().packed_batch()[n] = {};
      doubts.push_back(n);
    }
    return doubts;
  }

  std::vector<const char*> reasons_for_cpu() const {
    std::vector<const char*> reasons;
    for (const Batch::Slot& slot : batch().slots()) {
      if (slot.on_cpu != nullptr) reasons.push_back(slot.on_cpu);
    }
    return reasons;
  }

 private:
  Batch& batch() const {
    if (!batch_) throw std::logic_error("the loan has ended");
    return *batch_;
  }

  pid_t process_ = getpid();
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
      .def("limit_memory",
           [](const BatchHandle& self, size_t bytes) { self.batch->limit_memory(bytes); });

  nb::class_<Loan>(module, "Loan")
      .def(nb::init<const BatchHandle&, const LentArray&>(), nb::arg(), nb::arg().noconvert())
      .def("move_to", &Loan::move_to, nb::arg().noconvert())
      .def("end", &Loan::end)
      .def("room_needed", &Loan::room_needed)
      .def("seal", &Loan::seal)
      .def("take_doubts", &Loan::take_doubts)
      .def("reasons_for_cpu", &Loan::reasons_for_cpu);

  module.def("device_array", device_array, nb::rv_policy::reference);
}

}  // namespace headrace::bindings
