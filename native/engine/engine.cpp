#include "engine/engine.h"

#include <pthread.h>
#include <sys/resource.h>

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "core/errors.h"
#include "engine/ring_reader.h"

namespace headrace {
namespace {

using namespace std::chrono_literals;

constexpr size_t kReadBudget = size_t{64} << 20;

// Readers run while there is credit. Each read adds the time that it waited, less a toll.
constexpr Clock::duration kMostCredit = 4ms;
constexpr Clock::duration kToll = 40us;

constexpr Clock::duration kFirstPause = 100ns;
constexpr Clock::duration kLongestPause = 20us;

// How often this thread has gone to sleep, or nothing if the system doesn't say.
std::optional<long> sleeps_so_far() {
#ifdef RUSAGE_THREAD
  if (rusage usage{}; getrusage(RUSAGE_THREAD, &usage) == 0 && usage.ru_nvcsw > 0)
    return usage.ru_nvcsw;
#endif
  return std::nullopt;
}

// Returns how long it waited for storage. Time lost to other threads on a busy core is not that.
Clock::duration read(Task& task, Storage& storage, Stopwatch& stopwatch) {
  const std::optional<long> sleeps = sleeps_so_far();
  try {
    Reading reading = task.start_reading(storage);
    reading.finish();
    task.content = reading.take();
  } catch (const SampleFailure& failure) {
    task.failure = failure.what();
  }
  const auto excess = stopwatch.lap(Stage::read) - cached_read_time(task.content.bytes.size());
  if (excess <= 0s) return {};
  if (!sleeps || sleeps_so_far() != sleeps) return excess;
  stopwatch.unbook(Stage::read, excess);
  return {};
}

// The lock is held for moments, while a thread that sleeps on it can lose its core for
// milliseconds. The pauses double, so that many waiters don't slow the holder.
void lock_eagerly(std::unique_lock<std::mutex>& lock) {
  for (Clock::duration pause = kFirstPause; pause < kLongestPause; pause *= 2) {
    if (lock.try_lock()) return;
    const auto end = Clock::now() + pause;
    while (Clock::now() < end) continue;
  }
  lock.lock();
}

void unpack(Task& task, Features& features) {
  try {
    task.image = task.sample_index->unpack(task.number, task.content.bytes, features);
  } catch (const SampleFailure& failure) {
    task.failure = failure.what();
  }
}

}  // namespace

Engine::Engine(Recipe recipe, InstructionSet level, const Threads& threads, size_t spare_buffers)
    : recipe_(std::make_shared<const Recipe>(std::move(recipe))),
      level_(level),
      counts_(threads),
      pool_(std::make_shared<BufferPool>(spare_buffers)),
      ring_(threads.wants_ring && threads.queue_depth > 0 ? Ring::open(threads.queue_depth)
                                                          : nullptr),
      has_ring_(ring_ != nullptr),
      read_credit_(kMostCredit) {
  storage_.largest_read = threads.largest_read;
  storage_.may_map = recipe_->program && !recipe_->starts_in_python;
  // Bytes that another thread frees, a batch at a time, would go back to the kernel.
  if (!storage_.may_map)
    storage_.allocate = [this](size_t size) { return sized_pools_->take(size); };
}

std::shared_ptr<Engine> Engine::start(Recipe recipe, InstructionSet level, const Threads& threads,
                                      size_t spare_buffers) {
  auto engine = std::make_shared<Engine>(std::move(recipe), level, threads, spare_buffers);
  try {
    for (size_t n = 0; n < threads.workers; ++n) engine->start_thread(&Engine::work);
    if (engine->has_ring_) {
      engine->start_thread(&Engine::read_through_ring);
    } else {
      for (size_t n = 0; n < threads.queue_depth; ++n) engine->start_thread(&Engine::read_ahead);
    }
  } catch (const std::exception&) {
    engine->close();
    throw;
  }
  return engine;
}

void Engine::start_thread(void (Engine::*loop)()) {
  const Lock lock(mutex_);
  threads_.emplace_back(&Engine::run_thread, shared_from_this(), loop);
  ++running_;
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
  sized_pools_->close();
  storage_.open_files.close();
  storage_.mappings.close();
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
  return std::make_shared<Batch>(recipe_, pool_, sized_pools_, epoch, size);
}

void Engine::submit(std::vector<Task> tasks) {
  if (tasks.empty()) return;
  const bool files = tasks.front().sample_index != nullptr;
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
    if (was_full && may_read()) {
      wake_workers_.notify_one();
      wake_readers_.notify_one();
    }
    if (!task.batch->cancelled_) return task;
  }
  return std::nullopt;
}

void Engine::finish(const Task& task, const Stopwatch& stopwatch) {
  const Lock lock(mutex_);
  note_times(stopwatch);
  if (--task.batch->unfinished_ == 0) wake_consumer_.notify_all();
}

void Engine::resume(Task task) {
  const Lock lock(mutex_);
  if (closed_) return;
  tally_.bytes += task.content.bytes.size();
  push(ready_, std::move(task));
  wake_workers_.notify_one();
}

bool Engine::may_read_ahead() const {
  return (read_credit_ > Clock::duration::zero() || !counts_.workers_read) && may_read();
}

// However large the files are, each thread may have one waiting.
bool Engine::may_read() const {
  return !unread_.empty() && (held_bytes_ < kReadBudget || held_files_ < counts_.workers);
}

void Engine::push(Queue& queue, Task task) {
  held_bytes_ += task.content.bytes.size();
  held_files_ += task.content.bytes.size() > 0 ? 1 : 0;
  queue.push_back(std::move(task));
}

Task Engine::pop(Queue& queue) {
  Task task = std::move(queue.front());
  queue.pop_front();
  held_bytes_ -= task.content.bytes.size();
  held_files_ -= task.content.bytes.size() > 0 ? 1 : 0;
  return task;
}

void Engine::note_read(size_t bytes, Clock::duration waited) {
  read_credit_ = std::clamp(read_credit_ + waited - kToll, Clock::duration::zero(), kMostCredit);
  tally_.bytes += bytes;
}

void Engine::note_times(const Stopwatch& stopwatch) {
  for (size_t n = 0; n < tally_.times.size(); ++n) tally_.times[n] += stopwatch.times()[n];
}

// Each read that is under way holds up one idle worker. Call this before either count changes.
void Engine::note_stalls() {
  const auto now = Clock::now();
  const auto held_up = static_cast<Clock::rep>(std::min(idle_workers_, reading_));
  const auto stalled = (now - std::exchange(stalls_noted_, now)) * held_up;
  tally_.stalled += stalled;
  tally_.reading_time() += stalled;
}

std::optional<Task> Engine::take_unread() {
  while (may_read_ahead()) {
    Task task = pop(unread_);
    if (task.batch->cancelled_) continue;
    note_stalls();
    ++reading_;
    return task;
  }
  return std::nullopt;
}

void Engine::deliver(Task task, Clock::duration waited) {
  note_stalls();
  --reading_;
  ++tally_.read_ahead;
  note_read(task.content.bytes.size(), waited);
  push(ready_, std::move(task));
  wake_workers_.notify_one();
}

void Engine::read_ahead() {
  ProcessorTime processor_time;
  Lock lock(mutex_);
  while (true) {
    wake_readers_.wait(lock, [&] { return closed_ || may_read_ahead(); });
    if (closed_) return;
    std::optional<Task> task = take_unread();
    if (!task) continue;
    if (may_read_ahead()) wake_readers_.notify_one();
    lock.unlock();
    Stopwatch stopwatch;
    const auto waited = read(*task, storage_, stopwatch);
    const auto worked = processor_time.lap();
    lock.lock();
    tally_.reading_time() += worked;
    deliver(std::move(*task), waited);
  }
}

void Engine::read_through_ring() {
  RingReader reader(std::move(ring_), counts_.queue_depth, storage_);
  ProcessorTime processor_time;
  Lock lock(mutex_);
  while (true) {
    wake_readers_.wait(lock, [&] { return closed_ || may_read_ahead() || !reader.idle(); });
    if (closed_) return;
    std::vector<Task> tasks;
    while (tasks.size() < reader.room()) {
      std::optional<Task> task = take_unread();
      if (!task) break;
      tasks.push_back(std::move(*task));
    }
    lock.unlock();
    auto finished = reader.run(std::move(tasks));
    const auto worked = processor_time.lap();
    lock.lock();
    tally_.reading_time() += worked;
    for (auto& [task, waited] : finished) deliver(std::move(task), waited);
  }
}

void Engine::work() {
  Workspace workspace(level_);
  Lock lock(mutex_);
  while (true) {
    if (!has_work()) wait_for_work(lock, workspace);
    if (closed_) return;
    work_on_next(lock, workspace);
  }
}

void Engine::wait_for_work(Lock& lock, Workspace& workspace) {
  const auto called = [&] { return closed_ || has_work(); };
  note_stalls();
  ++idle_workers_;
  if (!wake_workers_.wait_for(lock, 1s, called)) {
    workspace.trim();
    wake_workers_.wait(lock, called);
  }
  note_stalls();
  --idle_workers_;
}

// Holds the lock only to take the task and to report on it.
void Engine::work_on_next(Lock& lock, Workspace& workspace) {
  const bool unread = ready_.empty();
  Task task = pop(unread ? unread_ : ready_);
  if (may_read_ahead()) wake_readers_.notify_one();
  if (task.batch->cancelled_) return;
  if (has_work()) wake_workers_.notify_one();
  lock.unlock();

  Stopwatch stopwatch;
  const auto waited = unread ? read(task, storage_, stopwatch) : Clock::duration{};
  const size_t bytes = task.content.bytes.size();
  const bool done = process(task, workspace, stopwatch) == Outcome::done;
  if (done) task.content = {};
  stopwatch.lap(done ? Stage::read : Stage::parse);  // freeing the file, or declining it

  lock_eagerly(lock);
  if (unread) note_read(bytes, waited);
  tally_.stalled += waited;
  note_times(stopwatch);
  if (!done) {
    push(handed_over_, std::move(task));
    wake_python_.notify_one();
  } else if (--task.batch->unfinished_ == 0) {
    // The consumer may take this thread's core, and the other workers must not wait for that.
    lock.unlock();
    task.batch.reset();
    wake_consumer_.notify_all();
    lock_eagerly(lock);
  }
}

Engine::Outcome Engine::process(Task& task, Workspace& workspace, Stopwatch& stopwatch) const {
  Batch::Slot& slot = task.batch->slots()[task.slot];
  // Only Python can tell a file that has changed or gone from a fault of this one sample.
  if (!task.failure.empty() && task.identity != nullptr) return Outcome::for_python;
  if (task.content.mapping != nullptr) catch_bus_errors();  // it may have waited in a queue
  if (task.failure.empty()) unpack(task, slot.features);
  if (!task.failure.empty()) {
    if (task.cached) return Outcome::for_python;
    slot.failure = std::move(task.failure);
    return Outcome::done;
  }
  if (recipe_->starts_in_python) return Outcome::for_python;
  if (!recipe_->program) {
    slot.stored = task.image;
    slot.owner = std::move(task.content.owner);
    return Outcome::done;
  }
  bool declined = false;
  try {
    task.batch->render(task.slot, task.position, task.image, workspace, stopwatch);
  } catch (const Declined& reason) {
    task.declined = reason.what();
    declined = true;
  } catch (const SampleFailure& failure) {
    slot.failure = failure.what();
  }
  // Python then reads a copy, and the task comes round again.
  if (task.mapping_is_stale() || (declined && task.content.mapping != nullptr)) {
    slot.failure.clear();
    task.failure = "its mapped bytes can't be trusted";
    return Outcome::for_python;
  }
  return declined ? Outcome::for_python : Outcome::done;
}

}  // namespace headrace
