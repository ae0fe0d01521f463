#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <ctime>
#include <utility>

namespace headrace {

enum class Stage : uint8_t { read, parse, walk, inflate, decode, transform, pack };
constexpr std::array kStageNames = {"read",   "parse",     "walk", "inflate",
                                    "decode", "transform", "pack"};

using Clock = std::chrono::steady_clock;
using StageTimes = std::array<Clock::duration, kStageNames.size()>;

// Splits one thread's time between the stages.
class Stopwatch {
 public:
  // Books the time since the last lap to `stage`, and returns it.
  Clock::duration lap(Stage stage) {
    const auto now = Clock::now();
    const auto taken = now - last_;
    times_[static_cast<size_t>(stage)] += taken;
    last_ = now;
    return taken;
  }
  void unbook(Stage stage, Clock::duration time) { times_[static_cast<size_t>(stage)] -= time; }
  const StageTimes& times() const { return times_; }

 private:
  Clock::time_point last_ = Clock::now();
  StageTimes times_{};
};

// The processor time of the thread that made it.
class ProcessorTime {
 public:
  Clock::duration lap() {
    const Clock::duration before = std::exchange(last_, so_far());
    return last_ - before;
  }

 private:
  static Clock::duration so_far() {
    timespec time{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
  }

  Clock::duration last_ = so_far();
};

}  // namespace headrace
