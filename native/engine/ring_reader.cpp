#include "engine/ring_reader.h"

#include <algorithm>
#include <numeric>
#include <system_error>
#include <tuple>
#include <utility>

#include "core/errors.h"

namespace headrace {
namespace {

constexpr std::chrono::milliseconds kMoment{1};

}  // namespace

RingReader::RingReader(std::unique_ptr<Ring> ring, size_t depth, Storage& storage)
    : ring_(std::move(ring)), storage_(storage), flights_(depth), free_(depth) {
  std::iota(free_.begin(), free_.end(), 0);
}

RingReader::~RingReader() {
  try {
    while (calls_ > 0) {
      ring_->submit();
      ring_->wait(kMoment);
      while (const auto completion = ring_->take()) {
        --calls_;
        flights_[completion->tag]->reading.abandon(completion->result);
      }
    }
  } catch (const std::system_error&) {
    for (auto& flight : flights_) std::ignore = flight.release();
  }
}

std::vector<RingReader::Finished> RingReader::run(std::vector<Task> tasks) {
  for (Task& task : tasks) {
    const size_t tag = free_.back();
    free_.pop_back();
    Reading reading = task.start_reading(storage_);
    flights_[tag] =
        std::make_unique<Flight>(Flight{std::move(task), std::move(reading), Clock::now()});
    go_on(tag, std::nullopt);
  }
  do {
    ring_->submit();
  } while (take_completions());
  // The page cache has served what it can.
  for (const auto& flight : flights_) {
    if (flight) flight->waited = !flight->populates;
  }
  if (finished_.empty() && calls_ > 0) {
    ring_->wait(kMoment);
    take_completions();
  }
  return std::exchange(finished_, {});
}

bool RingReader::take_completions() {
  bool any = false;
  while (const auto completion = ring_->take()) {
    --calls_;
    go_on(completion->tag, completion->result);
    any = true;
  }
  return any;
}

void RingReader::go_on(size_t tag, std::optional<int32_t> result) {
  Flight& flight = *flights_[tag];
  try {
    if (result) flight.reading.advance(*result);
    if (const std::optional<Call> call = flight.reading.next_call()) {
      ring_->queue(*call, tag);
      ++calls_;
      flight.populates = call->kind == Call::Kind::populate;
      return;
    }
    flight.task.content = flight.reading.take();
  } catch (const SampleFailure& failure) {
    flight.task.failure = failure.what();
  }
  const Clock::duration excess =
      Clock::now() - flight.started - cached_read_time(flight.task.content.bytes.size());
  finished_.push_back(
      {std::move(flight.task), flight.waited ? std::max(excess, {}) : Clock::duration{}});
  flights_[tag].reset();
  free_.push_back(tag);
}

}  // namespace headrace
