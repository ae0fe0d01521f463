// Keeps many tasks' reads under way from one thread.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "engine/task.h"
#include "io/ring.h"

namespace headrace {

class RingReader {
 public:
  struct Finished {
    Task task;
    Clock::duration waited;  // for storage
  };

  RingReader(std::unique_ptr<Ring> ring, size_t depth, Storage& storage);
  RingReader(const RingReader&) = delete;
  RingReader& operator=(const RingReader&) = delete;
  // Waits for the calls under way, since the kernel writes to their memory.
  ~RingReader();

  size_t room() const { return free_.size(); }
  bool idle() const { return free_.size() == requests_.size(); }
  // Starts the tasks, which must fit the room, and returns those that have finished. It returns
  // within a moment even if none has, so that more can be started.
  std::vector<Finished> run(std::vector<Task> tasks);

 private:
  struct Request {
    Task task;
    Reading reading;
    Clock::time_point started;
    bool waited = false;
    bool populates = false;  // a kernel thread always runs such a call, so it is no storage wait
  };

  void advance(size_t tag, std::optional<int32_t> result);
  bool take_completions();

  std::unique_ptr<Ring> ring_;
  Storage& storage_;
  std::vector<std::unique_ptr<Request>> requests_;  // by tag
  std::vector<size_t> free_;
  size_t calls_ = 0;  // that are queued or under way
  std::vector<Finished> finished_;
};

}  // namespace headrace
