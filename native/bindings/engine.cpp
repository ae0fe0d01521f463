// The engine, and the tasks that it hands to Python.
#include "engine/engine.h"

#include <unistd.h>

#include <stdexcept>

#include "bindings/bindings.h"

namespace headrace::bindings {
namespace {

using namespace std::chrono_literals;

double seconds(Clock::duration duration) { return std::chrono::duration<double>(duration).count(); }

struct TaskHandle {
  Task task;
  InstructionSet level;
  Stopwatch stopwatch;
  bool restored = false;

  nb::object image() const {
    return task.sample_index ? stored_image(task.image, task.content.owner, BytesAs::copy)
                             : nb::none();
  }

  FeatureRows features() const { return {{task.batch->slots()[task.slot].features}}; }

  void restore(int descriptor) {
    const WithoutGil without_gil;
    task.content = read_sample(*task.sample_index, task.number, descriptor);
    Features features;
    task.sample_index->unpack(task.number, task.content.bytes, features);
    task.failure.clear();
    task.cached = false;
    restored = true;
  }

  Origin render(const InputArray& image, int orientation) {
    const Input input = to_input(image, orientation);
    const WithoutGil without_gil;
    stopwatch = {};
    return task.batch->render(task.slot, task.position, input, thread_workspace(level), stopwatch);
  }
};

class EngineHandle {
 public:
  EngineHandle(std::optional<Program> program, bool starts_in_python, bool packs, bool ragged,
               uint64_t seed, std::string_view level, const Threads& threads, size_t spare_buffers)
      : level_(find_instruction_set(level)),
        engine_(Engine::start({std::move(program), starts_in_python, seed, packs, ragged}, level_,
                              threads, spare_buffers)) {}
  EngineHandle(const EngineHandle&) = delete;
  EngineHandle& operator=(const EngineHandle&) = delete;
  ~EngineHandle() { close(); }

  // A forked child has none of the threads. Their references keep the engine from being destroyed.
  void close() const {
    if (getpid() == process_) engine_->close();
  }

  BatchHandle new_batch(uint64_t epoch, size_t size) const {
    return {engine_->new_batch(epoch, size)};
  }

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
      if (sample_index) task.sample_index = sample_index->sample_index;
      if (task.slot >= batch.batch->slots().size() ||
          (task.sample_index && task.number >= task.sample_index->size())) {
        throw std::out_of_range("no such slot or sample");
      }
    }
    engine_->submit(std::move(tasks));
  }

  bool is_done(const BatchHandle& batch) const { return engine_->wait(*batch.batch, 0ms); }

  // Returns soon either way, so that Python can notice Ctrl-C. Taking the GIL back from a busy
  // thread costs milliseconds, so it is released only when there is something to wait for.
  bool wait(const BatchHandle& batch) const {
    if (is_done(batch)) return true;
    const WithoutGil without_gil;
    return engine_->wait(*batch.batch, 100ms);
  }

  // Returns nothing once the engine is closed.
  std::optional<TaskHandle> take_over() const {
    std::optional<Task> task = engine_->take_over(0ms);
    if (!task) {
      const WithoutGil without_gil;
      while (!(task = engine_->take_over(1s))) {
        if (engine_->closed()) return std::nullopt;
        thread_workspace(level_).trim();
      }
    }
    return TaskHandle{std::move(*task), level_, {}};
  }

  void finish(const TaskHandle& task) const {
    task.restored ? engine_->resume(task.task) : engine_->finish(task.task, task.stopwatch);
  }

  bool has_ring() const { return engine_->has_ring(); }
  void cancel(const BatchHandle& batch) const { engine_->cancel(*batch.batch); }

  nb::dict tally() const {
    const Tally tally = engine_->tally();
    nb::dict counts;
    for (size_t n = 0; n < kStageNames.size(); ++n)
      counts[kStageNames[n]] = seconds(tally.times[n]);
    counts["stalled"] = seconds(tally.stalled);
    counts["read_ahead"] = tally.read_ahead;
    counts["bytes"] = tally.bytes;
    return counts;
  }

 private:
  pid_t process_ = getpid();
  InstructionSet level_;
  std::shared_ptr<Engine> engine_;
};

}  // namespace

void bind_engine(nb::module_& module) {
  nb::class_<TaskHandle>(module, "Task")
      .def_prop_ro("batch_id",
                   [](const TaskHandle& self) { return BatchHandle{self.task.batch}.id(); })
      .def_prop_ro("slot", [](const TaskHandle& self) { return self.task.slot; })
      .def_prop_ro("declined", [](const TaskHandle& self) { return self.task.declined; })
      .def_prop_ro("lost", [](const TaskHandle& self) { return !self.task.failure.empty(); })
      .def("image", &TaskHandle::image)
      .def("features", &TaskHandle::features)
      .def("restore", &TaskHandle::restore)
      .def("render", &TaskHandle::render);

  nb::class_<Threads>(module, "Threads")
      .def(nb::init<size_t, size_t, bool, bool, size_t>(), nb::arg("workers"),
           nb::arg("queue_depth"), nb::arg("wants_ring"), nb::arg("workers_read"),
           nb::arg("largest_read") = kLargestCall);

  nb::class_<EngineHandle>(module, "Engine")
      .def(nb::init<std::optional<Program>, bool, bool, bool, uint64_t, std::string_view, Threads,
                    size_t>(),
           nb::arg().none(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(),
           nb::arg())
      .def("new_batch", &EngineHandle::new_batch)
      .def("submit", &EngineHandle::submit, nb::arg(), nb::arg(), nb::arg(), nb::arg().none(),
           nb::arg())
      .def("wait", &EngineHandle::wait)
      .def("is_done", &EngineHandle::is_done)
      .def("cancel", &EngineHandle::cancel)
      .def("take_over", &EngineHandle::take_over)
      .def("finish", &EngineHandle::finish)
      .def("has_ring", &EngineHandle::has_ring)
      .def("tally", &EngineHandle::tally)
      .def("close", &EngineHandle::close, nb::call_guard<WithoutGil>());
}

}  // namespace headrace::bindings
