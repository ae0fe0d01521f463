#include "engine/engine.h"

#include <pthread.h>
#include <sys/resource.h>

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "core/errors.h"
#include "io/read_file.h"

namespace headrace {
namespace {

using namespace std::chrono_literals;

constexpr size_t kReadBudget = size_t{64} << 20;
constexpr size_t kFewestReaders = 16;
constexpr size_t kMostReaders = 64;

// Readers run while there is credit. Each read adds the time that it waited, less a toll.
constexpr Clock::duration kMostCredit = 4ms;
constexpr Clock::duration kToll = 40us;

// More than a read from the page cache takes.
Clock::duration cached_read_time(size_t bytes) {
  return 20us + std::chrono::nanoseconds(bytes / 2);
}

// How often this thread has gone to sleep, or nothing if the system doesn't say.
std::optional<long> sleeps_so_far() {
#ifdef RUSAGE_THREAD
  if (rusage usage{}; getrusage(RUSAGE_THREAD, &usage) == 0 && usage.ru_nvcsw > 0)
    return usage.ru_nvcsw;
#endif
  return std::nullopt;
}

// Returns how long it waited for storage. Time lost to other threads on a busy core is not that.
Clock::duration read(Task& task, Stopwatch& stopwatch) {
  const std::optional<long> sleeps = sleeps_so_far();
  try {
    task.content = read_file(task.files->path(task.file));
  } catch (const SampleFailure& failure) {
    task.batch->slots()[task.slot].failure = failure.what();
  }
  const auto excess = stopwatch.lap(Stage::read) - cached_read_time(task.content.size());
  if (excess <= 0s) return {};
  if (!sleeps || sleeps_so_far() != sleeps) return excess;
  stopwatch.unbook(Stage::read, excess);
  return {};
}

}  // namespace

Engine::Engine(Recipe recipe, Level level, int threads, size_t spare_buffers)
    : recipe_(std::make_shared<const Recipe>(std::move(recipe))),
      level_(level),
      worker_count_(threads),
      pool_(std::make_shared<BufferPool>(spare_buffers)),
      read_credit_(kMostCredit) {}

std::shared_ptr<Engine> Engine::start(Recipe recipe, Level level, int threads,
                                      size_t spare_buffers) {
  auto engine = std::make_shared<Engine>(std::move(recipe), level, threads, spare_buffers);
  const size_t workers = engine->worker_count_;
  try {
    for (size_t n = 0; n < workers + std::clamp(workers, kFewestReaders, kMostReaders); ++n) {
      const Lock lock(engine->mutex_);
      engine->threads_.emplace_back(&Engine::run_thread, engine,
                                    n < workers ? &Engine::work : &Engine::read_ahead);
      ++engine->running_;
    }
  } catch (const std::exception&) {
    engine->close();
    throw;
  }
  return engine;
}

void Engine::run_thread(void (Engine::*loop)()) {
#ifdef __linux__
  pthread_setname_np(pthread_self(), loop == &Engine::work ? "headrace-work" : "headrace-read");
#endif
  std::exception_ptr fault;
  try {
    (this->*loop)();
  } catch (const std::exception&) {
    fault = std::current_exception();
  }
  const Lock lock(mutex_);
  if (fault) fault_ = fault;
  --running_;
  wake_consumer_.notify_all();
}

void Engine::close() {
  Lock lock(mutex_);
  if (std::exchange(closed_, true)) return;
  for (auto* sleepers : {&wake_workers_, &wake_readers_, &wake_python_, &wake_consumer_}) {
    sleepers->notify_all();
  }
  const bool all_ended = wake_consumer_.wait_for(lock, 250ms, [&] { return running_ == 0; });
  for (auto* queue : {&unread_, &ready_, &handed_over_}) queue->clear();
  lock.unlock();
  for (std::thread& thread : threads_) all_ended ? thread.join() : thread.detach();
  pool_->close();
}

bool Engine::closed() {
  const Lock lock(mutex_);
  return closed_;
}

Tally Engine::tally() {
  const Lock lock(mutex_);
  return tally_;
}

std::shared_ptr<Batch> Engine::new_batch(uint64_t epoch, size_t size) const {
  return std::make_shared<Batch>(recipe_, pool_, epoch, size);
}

void Engine::submit(std::vector<Task> tasks) {
  if (tasks.empty()) return;
  const bool files = tasks.front().files != nullptr;
  {
    const Lock lock(mutex_);
    if (closed_) return;
    tasks.front().batch->unfinished_ += tasks.size();
    for (Task& task : tasks) push(files ? unread_ : handed_over_, std::move(task));
    if (may_read_ahead()) wake_readers_.notify_one();
  }
  (files ? wake_workers_ : wake_python_).notify_all();
}

bool Engine::wait(const Batch& batch, std::chrono::milliseconds timeout) {
  Lock lock(mutex_);
  const auto settled = [&] { return batch.unfinished_ == 0 || fault_ || closed_; };
  if (timeout.count() > 0) wake_consumer_.wait_for(lock, timeout, settled);
  if (fault_) std::rethrow_exception(fault_);
  if (closed_) throw std::runtime_error("the loader was closed");
  return settled();
}

void Engine::cancel(Batch& batch) {
  const Lock lock(mutex_);
  batch.cancelled_ = true;
}

std::optional<Task> Engine::take_over(std::chrono::milliseconds timeout) {
  Lock lock(mutex_);
  const auto settled = [&] { return closed_ || !handed_over_.empty(); };
  if (timeout.count() > 0) wake_python_.wait_for(lock, timeout, settled);
  while (!closed_ && !handed_over_.empty()) {
    const bool was_full = !may_read();
    Task task = pop(handed_over_);
    if (was_full && may_read()) wake_workers_.notify_one();
    if (!task.batch->cancelled_) return task;
  }
  return std::nullopt;
}

void Engine::finish(const Task& task, const Stopwatch& stopwatch) {
  const Lock lock(mutex_);
  note_times(stopwatch);
  note_done(*task.batch);
}

// However large the files are, each thread may have one waiting.
bool Engine::may_read() const {
  return !unread_.empty() && (held_bytes_ < kReadBudget || held_files_ < worker_count_);
}

void Engine::push(std::deque<Task>& queue, Task task) {
  held_bytes_ += task.content.size();
  held_files_ += task.content.size() > 0 ? 1 : 0;
  queue.push_back(std::move(task));
}

Task Engine::pop(std::deque<Task>& queue) {
  Task task = std::move(queue.front());
  queue.pop_front();
  held_bytes_ -= task.content.size();
  held_files_ -= task.content.size() > 0 ? 1 : 0;
  return task;
}

void Engine::note_read(size_t bytes, Clock::duration waited) {
  read_credit_ = std::clamp(read_credit_ + waited - kToll, Clock::duration::zero(), kMostCredit);
  tally_.bytes += bytes;
}

void Engine::note_times(const Stopwatch& stopwatch) {
  for (size_t n = 0; n < tally_.times.size(); ++n) tally_.times[n] += stopwatch.times()[n];
}

void Engine::note_done(Batch& batch) {
  if (--batch.unfinished_ == 0) wake_consumer_.notify_all();
}

void Engine::read_ahead() {
  Lock lock(mutex_);
  while (true) {
    wake_readers_.wait(lock, [&] { return closed_ || may_read_ahead(); });
    if (closed_) return;
    Task task = pop(unread_);
    if (task.batch->cancelled_) continue;
    if (may_read_ahead()) wake_readers_.notify_one();
    lock.unlock();
    Stopwatch stopwatch;
    const auto waited = read(task, stopwatch);
    lock.lock();
    note_read(task.content.size(), waited);
    note_times(stopwatch);
    push(ready_, std::move(task));
    wake_workers_.notify_one();
  }
}

void Engine::work() {
  Workspace workspace(level_);
  Lock lock(mutex_);
  const auto called = [&] { return closed_ || has_work(); };
  while (true) {
    if (!called() && !wake_workers_.wait_for(lock, 1s, called)) {
      workspace.trim();
      wake_workers_.wait(lock, called);
    }
    if (closed_) return;
    work_on_next(lock, workspace);
  }
}

// Holds the lock only to take the task and to report on it.
void Engine::work_on_next(Lock& lock, Workspace& workspace) {
  const bool unread = ready_.empty();
  Task task = pop(unread ? unread_ : ready_);
  if (task.batch->cancelled_) return;
  if (may_read_ahead()) wake_readers_.notify_one();
  if (has_work()) wake_workers_.notify_one();
  lock.unlock();

  Stopwatch stopwatch;
  const auto waited = unread ? read(task, stopwatch) : Clock::duration{};
  const size_t bytes = task.content.size();
  const bool done = process(task, workspace, stopwatch) == Outcome::done;
  if (done) task.content = {};
  stopwatch.lap(done ? Stage::read : Stage::parse);  // freeing the file, or declining it

  lock.lock();
  if (unread) note_read(bytes, waited);
  tally_.stalled += waited;
  note_times(stopwatch);
  if (done) {
    note_done(*task.batch);
  } else {
    push(handed_over_, std::move(task));
    wake_python_.notify_one();
  }
}

Engine::Outcome Engine::process(Task& task, Workspace& workspace, Stopwatch& stopwatch) const {
  Batch::Slot& slot = task.batch->slots()[task.slot];
  if (task.content.size() == 0) return Outcome::done;  // the read failed
  if (recipe_->starts_in_python) return Outcome::for_python;
  if (!recipe_->program) {
    slot.content = std::move(task.content);
    return Outcome::done;
  }
  try {
    task.batch->render(task.slot, task.position, task.content.bytes(), workspace, stopwatch);
  } catch (const Declined& declined) {
    task.declined = declined.what();
    return Outcome::for_python;
  } catch (const SampleFailure& failure) {
    slot.failure = failure.what();
  }
  return Outcome::done;
}

}  // namespace headrace
