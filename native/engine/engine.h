// The threads of one loader, and the queues between them.
//
//     unread ----(readers)----.
//                              >--> ready --(workers)--> done
//     unfetched --(Python)----'       ^         |
//                                     '-(Python)-'  a Map, or Pillow
//
// Workers read for themselves while files come from the page cache, since the bytes are then still
// in their core's cache when they decode them. Readers run ahead whenever reads have been waiting.
// They are one thread with io_uring, or a pool that calls pread. Samples that Python has read
// already, as from a server, are submitted straight to `ready`.
// No thread here ever takes the GIL: Python's threads come for the tasks that need them.
#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <memory>
#include <memory_resource>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "core/stopwatch.h"
#include "engine/batch.h"
#include "engine/buffer_pool.h"
#include "engine/task.h"
#include "io/ring.h"

namespace headrace {

struct Threads {
  size_t workers = 1;
  size_t queue_depth = 0;    // reads under way at once, beside the workers' own
  bool wants_ring = false;   // one thread with io_uring, not one thread for each read
  bool workers_read = true;  // while the page cache serves them
  size_t largest_read = kLargestCall;
};

struct Tally {
  StageTimes times{};
  uint64_t bytes = 0;
  uint64_t read_ahead = 0;    // samples
  Clock::duration stalled{};  // that workers waited for storage

  // Readers' waits overlap, so read time counts only their CPU time and the stalls they cause.
  Clock::duration& reading_time() { return times[static_cast<size_t>(Stage::read)]; }
};

class Engine : public std::enable_shared_from_this<Engine> {
 public:
  // The threads keep the engine alive until close().
  static std::shared_ptr<Engine> start(Recipe recipe, InstructionSet instruction_set,
                                       const Threads& threads, size_t spare_buffers);

  // With `packs`, its images are packed for the GPU to render.
  std::shared_ptr<Batch> new_batch(uint64_t epoch, size_t size, bool packs,
                                   size_t most_bytes) const;
  // The tasks belong to one batch. One that has its image already needs no reading.
  void submit(std::vector<Task> tasks);
  // Between these two, the batch is not done, since more of its tasks are to come.
  void open_batch(Batch& batch);
  void close_batch(Batch& batch);
  // Returns whether the budget has room for samples that have been read, or the engine is closed.
  bool wait_for_room(std::chrono::milliseconds timeout);
  // Returns whether all submitted tasks of the batch are done. Rethrows an error that was no
  // sample's fault, and throws if the engine is closed.
  bool wait(const Batch& batch, std::chrono::milliseconds timeout);
  // The batch's tasks that have not started are dropped when their turn comes.
  void cancel(Batch& batch);
  // Stops the threads. One that is stuck in a read is left to end on its own.
  void close();

  // The next task that needs Python, or nothing on timeout or close. Supply what it needs, and then
  // either pass it to resume(), or process() it on the calling thread and pass it to finish().
  std::optional<Task> take_over(std::chrono::milliseconds timeout);
  void resume(Task task);
  void finish(const Task& task, const StageTimes& times);

  bool closed();
  bool has_ring() const { return has_ring_; }
  Tally tally();

  Engine(Recipe recipe, InstructionSet instruction_set, const Threads& threads,
         size_t spare_buffers);

 private:
  using Lock = std::unique_lock<std::mutex>;

  // A queue of tasks that counts the bytes they hold.
  class Queue {
   public:
    explicit Queue(std::pmr::memory_resource* memory) : tasks_(memory) {}
    bool empty() const { return tasks_.empty(); }
    bool starts_with(const Batch& batch) const {
      return !empty() && tasks_[0].batch.get() == &batch;
    }
    void clear() { tasks_.clear(); }
    void push(Task task);
    Task pop();

    size_t bytes = 0;
    size_t holders = 0;  // how many tasks hold any bytes

   private:
    std::pmr::deque<Task> tasks_;
  };

  void work();
  void wait_for_work(Lock& lock, Workspace& workspace);
  void work_on_next(Lock& lock, Workspace& workspace);
  void read_ahead();
  void read_through_ring();
  std::optional<Task> take_unread();
  void deliver(Task task, Clock::duration waited);
  bool is_within_budget(size_t bytes, size_t holders) const;
  bool has_room(size_t more = 0) const;
  bool has_work() const;
  bool has_work_for_python() const;
  bool may_read() const { return !unread_.empty() && has_room(); }
  bool may_read_ahead() const;
  void wake_for_room();
  void note_read(size_t bytes, Clock::duration waited);
  void note_times(const StageTimes& times);
  void note_stalls();
  void start_thread(void (Engine::*loop)());
  void run_thread(void (Engine::*loop)());

  const std::shared_ptr<const Recipe> recipe_;
  const InstructionSet instruction_set_;
  const Threads counts_;
  const std::shared_ptr<BufferPool> pool_;
  const std::shared_ptr<BufferPool> file_pool_;
  const std::shared_ptr<const SizedPools> sized_pools_ = std::make_shared<SizedPools>();
  Storage storage_;
  std::unique_ptr<Ring> ring_;  // until its thread takes it
  const bool has_ring_;

  std::mutex mutex_;
  std::condition_variable wake_workers_;
  std::condition_variable wake_readers_;
  std::condition_variable wake_python_;
  std::condition_variable wake_submitter_;
  std::condition_variable wake_consumer_;
  std::pmr::unsynchronized_pool_resource queue_memory_;  // malloc would lengthen the lock's holds
  Queue unread_{&queue_memory_};
  Queue unfetched_{&queue_memory_};
  Queue ready_{&queue_memory_};
  Queue for_python_{&queue_memory_};
  size_t reading_ = 0;  // tasks that readers hold
  size_t idle_workers_ = 0;
  Clock::time_point stalls_noted_;
  Clock::duration read_credit_;
  Tally tally_;
  std::exception_ptr fault_;
  bool closed_ = false;
  size_t running_ = 0;
  std::vector<std::thread> threads_;
};

}  // namespace headrace
