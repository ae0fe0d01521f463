// The engine's Python interface.
#include "engine/engine.h"

#include <nanobind/stl/map.h>

#include <stdexcept>

#include "bindings/bindings.h"
#include "core/forks.h"

namespace headrace::bindings {
namespace {

using namespace std::chrono_literals;

double seconds(Clock::duration duration) { return std::chrono::duration<double>(duration).count(); }

class EngineHandle {
 public:
  EngineHandle(Recipe recipe, std::string_view instruction_set, const Threads& threads,
               size_t spare_buffers)
      : instruction_set_(find_instruction_set(instruction_set)),
        engine_(Engine::start(std::move(recipe), instruction_set_, threads, spare_buffers)) {}
  EngineHandle(const EngineHandle&) = delete;
  EngineHandle& operator=(const EngineHandle&) = delete;
  ~EngineHandle() { close(); }

  // A forked child has none of the threads. Their references keep the engine from being destroyed.
  void close() const {
    if (!process_.inherited()) engine_->close();
  }

  BatchHandle new_batch(uint64_t epoch, size_t size, bool packs, size_t most_bytes) const {
    return {engine_->new_batch(epoch, size, packs, most_bytes)};
  }

  // Python fetches the samples that have no sample index, or a negative number in it.
  void submit(const BatchHandle& batch, const Indices& slots, const Indices& positions,
              const std::optional<IndexHandle>& sample_index, const Indices& indices) const {
    if (positions.size() != slots.size() || indices.size() != slots.size()) {
      throw std::invalid_argument("each slot needs a position and an index");
    }
    std::vector<Task> tasks(slots.size());
    for (size_t n = 0; n < tasks.size(); ++n) {
      Task& task = tasks[n];
      task.batch = batch.batch;
      task.slot = slots(n);
      task.position = positions(n);
      task.number = indices(n);
      if (sample_index && indices(n) >= 0) task.sample_index = sample_index->sample_index;
      if (task.slot >= batch.batch->slots().size() ||
          (task.sample_index && task.number >= task.sample_index->size())) {
        throw std::out_of_range("no such slot or sample");
      }
    }
    engine_->submit(std::move(tasks));
  }

  // For samples that have been read already. They are left as they are, and may be given again.
  void submit_stored(const BatchHandle& batch, const Indices& slots, const Indices& positions,
                     const std::vector<const StoredSample*>& samples) const {
    if (positions.size() != slots.size() || samples.size() != slots.size()) {
      throw std::invalid_argument("each slot needs a position and a sample");
    }
    std::vector<Task> tasks(slots.size());
    for (size_t n = 0; n < tasks.size(); ++n) {
      Task& task = tasks[n];
      task.batch = batch.batch;
      task.slot = slots(n);
      task.position = positions(n);
      if (task.slot >= batch.batch->slots().size() || samples[n] == nullptr) {
        throw std::out_of_range("no such slot or sample");
      }
      task.content = samples[n]->content;
      task.sample.image = samples[n]->image;
      task.is_read = task.has_image = true;
      batch.batch->slots()[task.slot].features = samples[n]->features;
    }
    engine_->submit(std::move(tasks));
  }

  void open_batch(const BatchHandle& batch) const { engine_->open_batch(*batch.batch); }
  void close_batch(const BatchHandle& batch) const { engine_->close_batch(*batch.batch); }

  void wait_for_room() const {
    release_unowned();
    if (engine_->wait_for_room(0ms)) return;
    const WithoutGil without_gil;
    while (!engine_->wait_for_room(1s)) continue;
  }

  bool is_done(const BatchHandle& batch) const { return engine_->wait(*batch.batch, 0ms); }

  // Returns soon either way, so that Python can notice Ctrl-C. Taking the GIL back from a busy
  // thread costs milliseconds, so it is released only when there is something to wait for.
  bool wait(const BatchHandle& batch) const {
    release_unowned();
    if (is_done(batch)) return true;
    const WithoutGil without_gil;
    return engine_->wait(*batch.batch, 100ms);
  }

  // Returns nothing once the engine is closed.
  std::optional<TaskHandle> take_over() const {
    release_unowned();
    std::optional<Task> task = engine_->take_over(0ms);
    if (!task) {
      const WithoutGil without_gil;
      while (!(task = engine_->take_over(1s))) {
        if (engine_->closed()) return std::nullopt;
        thread_workspace(instruction_set_).trim();
      }
    }
    return TaskHandle{std::move(*task), instruction_set_, {}};
  }

  // After either, the handle is spent.
  void resume(TaskHandle& task) const { engine_->resume(std::move(task.task)); }
  void finish(TaskHandle& task) const { engine_->finish(std::exchange(task.task, {}), task.times); }

  bool has_ring() const { return engine_->has_ring(); }
  void cancel(const BatchHandle& batch) const { engine_->cancel(*batch.batch); }

  std::map<std::string, double> tally() const {
    const Tally tally = engine_->tally();
    std::map<std::string, double> counts;
    for (size_t n = 0; n < kStageNames.size(); ++n)
      counts[kStageNames[n]] = seconds(tally.times[n]);
    counts["stalled"] = seconds(tally.stalled);
    counts["read_ahead"] = static_cast<double>(tally.read_ahead);
    counts["bytes"] = static_cast<double>(tally.bytes);
    return counts;
  }

 private:
  Process process_;
  InstructionSet instruction_set_;
  std::shared_ptr<Engine> engine_;
};

}  // namespace

void bind_engine(nb::module_& module) {
  nb::enum_<Prepares>(module, "Prepares")
      .value("never", Prepares::never)
      .value("before_reading", Prepares::before_reading)
      .value("after_reading", Prepares::after_reading);
  nb::class_<Recipe>(module, "Recipe")
      .def(nb::init<std::vector<Program>, Prepares, uint64_t, bool, bool>());
  nb::class_<Threads>(module, "Threads")
      .def(nb::init<size_t, size_t, bool, bool, size_t>(), nb::arg("workers"),
           nb::arg("queue_depth"), nb::arg("wants_ring"), nb::arg("workers_read"),
           nb::arg("largest_read") = kLargestCall);

  nb::class_<EngineHandle>(module, "Engine")
      .def(nb::init<Recipe, std::string_view, Threads, size_t>())
      .def("new_batch", &EngineHandle::new_batch)
      .def("submit", &EngineHandle::submit)
      .def("submit_stored", &EngineHandle::submit_stored)
      .def("open_batch", &EngineHandle::open_batch)
      .def("close_batch", &EngineHandle::close_batch)
      .def("wait_for_room", &EngineHandle::wait_for_room)
      .def("wait", &EngineHandle::wait)
      .def("is_done", &EngineHandle::is_done)
      .def("cancel", &EngineHandle::cancel)
      .def("take_over", &EngineHandle::take_over)
      .def("resume", &EngineHandle::resume)
      .def("finish", &EngineHandle::finish)
      .def("has_ring", &EngineHandle::has_ring)
      .def("tally", &EngineHandle::tally)
      .def("close", &EngineHandle::close, nb::call_guard<WithoutGil>());
  module.def("release_unowned", release_unowned);
}

}  // namespace headrace::bindings
