#include "engine/engine.h"

#include <pthread.h>

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "backends/cpu/backend.h"
#include "backends/cuda/backend.h"
#include "engine/ring_reader.h"

namespace headrace {
namespace {

using namespace std::chrono_literals;

constexpr size_t kReadBudget = size_t{64} << 20;
// Python's threads may fetch this much beyond the budget. So busy readers can't starve them, and
// they take the GIL once for many samples.
constexpr size_t kFetchAllowance = size_t{16} << 20;
constexpr size_t kWorthWaking = size_t{64} << 10;

// Readers run ahead only while reads have been waiting for storage. Each read adds the time that it
// waited to a credit, less a toll, and the readers stop when the credit is used up. The toll is
// what reading ahead costs: a hand-over, and bytes that have left the cache when they are decoded.
constexpr Clock::duration kMostCredit = 4ms;
Clock::duration toll(size_t bytes) { return 40us + std::chrono::nanoseconds(bytes / 16); }

// Files of these sizes share one spare buffer for each worker, since fresh pages are slow to get.
constexpr size_t kLeastRecycled = size_t{1} << 20;
constexpr size_t kMostRecycled = size_t{16} << 20;

constexpr Clock::duration kFirstPause = 100ns;
constexpr Clock::duration kLongestPause = 20us;

// Spins before blocking: the lock is held only briefly, and a thread that sleeps on it can lose its
// core for milliseconds. The pauses double, so that many waiters don't slow the holder.
void lock_eagerly(std::unique_lock<std::mutex>& lock) {
  for (Clock::duration pause = kFirstPause; pause < kLongestPause; pause *= 2) {
    if (lock.try_lock()) return;
    const auto end = Clock::now() + pause;
    while (Clock::now() < end) continue;
  }
  lock.lock();
}

}  // namespace

Engine::Engine(Recipe recipe, InstructionSet instruction_set, const Threads& threads,
               size_t spare_buffers)
    : recipe_(std::make_shared<const Recipe>(std::move(recipe))),
      instruction_set_(instruction_set),
      counts_(threads),
      pool_(std::make_shared<BufferPool>(spare_buffers)),
      file_pool_(std::make_shared<BufferPool>(threads.workers)),
      ring_(threads.wants_ring && threads.queue_depth > 0 ? Ring::open(threads.queue_depth)
                                                          : nullptr),
      has_ring_(ring_ != nullptr),
      read_credit_(kMostCredit) {
  storage_.largest_read = threads.largest_read;
  storage_.may_map = recipe_->programs.size() == 1 && recipe_->prepares != Prepares::after_reading;
  storage_.allocate = [this](size_t size) {
    // Freed by another thread, a batch at a time, unpooled buffers would go to the kernel.
    if (!storage_.may_map) return sized_pools_->take(size);
    const bool is_recycled = size >= kLeastRecycled && size <= kMostRecycled;
    return is_recycled ? file_pool_->take(size) : new_memory(size);
  };
}

std::shared_ptr<Engine> Engine::start(Recipe recipe, InstructionSet instruction_set,
                                      const Threads& threads, size_t spare_buffers) {
  auto engine =
      std::make_shared<Engine>(std::move(recipe), instruction_set, threads, spare_buffers);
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
  for (auto* sleepers :
       {&wake_workers_, &wake_readers_, &wake_python_, &wake_submitter_, &wake_consumer_}) {
    sleepers->notify_all();
  }
  const bool all_ended = wake_consumer_.wait_for(lock, 250ms, [&] { return running_ == 0; });
  for (auto* queue : {&unread_, &unfetched_, &ready_, &for_python_}) queue->clear();
  lock.unlock();
  for (std::thread& thread : threads_) all_ended ? thread.join() : thread.detach();
  pool_->close();
  file_pool_->close();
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

std::shared_ptr<Batch> Engine::new_batch(uint64_t epoch, size_t size, bool packs,
                                         size_t most_bytes) const {
  const auto from = [](const auto& pool) {
    return [pool](size_t bytes) { return pool->take(bytes); };
  };
  std::unique_ptr<Backend> backend;
  if (packs) {
    backend = std::make_unique<CudaBackend>(size);
  } else {
    backend = std::make_unique<CpuBackend>(from(pool_));
  }
  return std::make_shared<Batch>(recipe_, std::move(backend), from(sized_pools_), from(pool_),
                                 epoch, size, most_bytes);
}

void Engine::submit(std::vector<Task> tasks) {
  Lock lock(mutex_);
  if (closed_) return;
  for (Task& task : tasks) {
    ++task.batch->unfinished_;
    if (task.has_image) {
      tally_.bytes += task.content.bytes.size();
      ready_.push(std::move(task));
      continue;
    }
    if (!task.sample_index) {
      task.need = Need::fetch;
    } else if (recipe_->prepares == Prepares::before_reading) {
      task.need = Need::prepare;
    }
    (task.need == Need::nothing ? unread_ : unfetched_).push(std::move(task));
  }
  if (may_read_ahead()) wake_readers_.notify_one();
  const bool for_workers = has_work();
  const bool for_python = has_work_for_python();
  lock.unlock();
  if (for_workers) wake_workers_.notify_all();
  if (for_python) wake_python_.notify_all();
}

void Engine::open_batch(Batch& batch) {
  const Lock lock(mutex_);
  ++batch.unfinished_;
}

void Engine::close_batch(Batch& batch) {
  const Lock lock(mutex_);
  if (--batch.unfinished_ == 0) wake_consumer_.notify_all();
}

bool Engine::wait_for_room(std::chrono::milliseconds timeout) {
  Lock lock(mutex_);
  const auto settled = [&] { return closed_ || has_room(); };
  if (timeout.count() > 0) wake_submitter_.wait_for(lock, timeout, settled);
  return settled();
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
  Lock lock(mutex_, std::defer_lock);
  lock_eagerly(lock);
  const auto settled = [&] { return closed_ || has_work_for_python(); };
  if (timeout.count() > 0) wake_python_.wait_for(lock, timeout, settled);
  while (!closed_ && has_work_for_python()) {
    Task task = (for_python_.empty() ? unfetched_ : for_python_).pop();
    if (task.content.owner) wake_for_room();
    if (!task.batch->cancelled_) return task;
  }
  return std::nullopt;
}

void Engine::resume(Task task) {
  Lock lock(mutex_, std::defer_lock);
  lock_eagerly(lock);
  if (closed_) return;
  task.need = Need::nothing;
  // Waking a worker costs Python more than a small sample does. So it is left to the batch's next
  // sample, if there is one.
  const bool more_follow = unfetched_.starts_with(*task.batch) && ready_.bytes < kWorthWaking;
  (task.needs_reading() ? unread_ : ready_).push(std::move(task));
  if (!more_follow || !unread_.empty()) wake_for_room();
}

void Engine::finish(const Task& task, const StageTimes& times) {
  const Lock lock(mutex_);
  note_times(times);
  wake_for_room();
  if (--task.batch->unfinished_ == 0) wake_consumer_.notify_all();
}

void Engine::Queue::push(Task task) {
  bytes += task.content.bytes.size();
  holders += task.content.bytes.empty() ? 0 : 1;
  tasks_.push_back(std::move(task));
}

Task Engine::Queue::pop() {
  Task task = std::move(tasks_.front());
  tasks_.pop_front();
  bytes -= task.content.bytes.size();
  holders -= task.content.bytes.empty() ? 0 : 1;
  return task;
}

// However large the samples are, each worker may have one waiting.
bool Engine::is_within_budget(size_t bytes, size_t holders) const {
  return bytes < kReadBudget || holders < counts_.workers;
}

// Whether the budget allows reading another sample. Python's fetches may exceed it by `more`.
bool Engine::has_room(size_t more) const {
  const size_t bytes = ready_.bytes + for_python_.bytes;
  return is_within_budget(bytes - std::min(bytes, more), ready_.holders + for_python_.holders);
}

// Workers also stop while too many decoded images are waiting for a Map.
bool Engine::has_work() const {
  if (ready_.empty()) return counts_.workers_read && may_read();
  return is_within_budget(for_python_.bytes, for_python_.holders);
}

bool Engine::has_work_for_python() const {
  return !for_python_.empty() || (!unfetched_.empty() && has_room(kFetchAllowance));
}

bool Engine::may_read_ahead() const {
  return (read_credit_ > Clock::duration::zero() || !counts_.workers_read) && may_read();
}

void Engine::wake_for_room() {
  if (may_read_ahead()) wake_readers_.notify_one();
  if (has_work()) wake_workers_.notify_one();
  if (!has_room()) return;
  if (!unfetched_.empty()) wake_python_.notify_one();
  wake_submitter_.notify_one();
}

void Engine::note_read(size_t bytes, Clock::duration waited) {
  read_credit_ =
      std::clamp(read_credit_ + waited - toll(bytes), Clock::duration::zero(), kMostCredit);
  tally_.bytes += bytes;
}

void Engine::note_times(const StageTimes& times) {
  for (size_t n = 0; n < tally_.times.size(); ++n) tally_.times[n] += times[n];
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
    Task task = unread_.pop();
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
  note_read(std::exchange(task.bytes_read, 0), waited);
  ready_.push(std::move(task));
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
  Workspace workspace(instruction_set_);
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
  Task task = (unread ? unread_ : ready_).pop();
  wake_for_room();
  if (task.batch->cancelled_) return;
  lock.unlock();

  Stopwatch stopwatch;
  const auto waited = unread ? read(task, storage_, stopwatch) : Clock::duration{};
  const size_t bytes = std::exchange(task.bytes_read, 0);
  process(task, workspace, stopwatch);
  const bool done = task.need == Need::nothing;
  if (done) task.sample = {};
  if (done) task.content = {};
  stopwatch.lap(done ? Stage::read : Stage::parse);  // freeing the file, or declining it

  lock_eagerly(lock);
  if (unread) note_read(bytes, waited);
  tally_.stalled += waited;
  note_times(stopwatch.times());
  if (!done) {
    for_python_.push(std::move(task));
    wake_python_.notify_one();
  } else if (--task.batch->unfinished_ == 0) {
    // The consumer may take this thread's core, and the other workers must not wait for that.
    lock.unlock();
    task.batch.reset();
    wake_consumer_.notify_all();
    lock_eagerly(lock);
  }
}

}  // namespace headrace
