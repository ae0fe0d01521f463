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
    : ring_(std::move(ring)), storage_(storage), requests_(depth), free_(depth) {
  std::iota(free_.begin(), free_.end(), 0);
}

RingReader::~RingReader() {
  try {
    while (calls_ > 0) {
      ring_->submit();
      ring_->wait(kMoment);
      while (const auto completion = ring_->take()) {
        --calls_;
        requests_[completion->tag]->reading.abandon(completion->result);
      }
    }
  } catch (const std::system_error&) {
    for (auto& request : requests_) std::ignore = request.release();
  }
}

std::vector<RingReader::Finished> RingReader::run(std::vector<Task> tasks) {
  for (Task& task : tasks) {
    const size_t tag = free_.back();
    free_.pop_back();
    Reading reading = task.start_reading(storage_);
    requests_[tag] =
        std::make_unique<Request>(Request{std::move(task), std::move(reading), Clock::now()});
    advance(tag, std::nullopt);
  }
  do {
    ring_->submit();
  } while (take_completions());
  // The page cache has served what it can.
  for (const auto& request : requests_) {
    if (request) request->waited = !request->populates;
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
    advance(completion->tag, completion->result);
    any = true;
  }
  return any;
}

void RingReader::advance(size_t tag, std::optional<int32_t> result) {
  Request& request = *requests_[tag];
  while (request.task.needs_reading()) {
    try {
      if (const auto taken = std::exchange(result, std::nullopt)) request.reading.advance(*taken);
      if (const std::optional<Call> call = request.reading.next_call()) {
        ring_->queue(*call, tag);
        ++calls_;
        request.populates = call->kind == Call::Kind::populate;
        return;
      }
      request.task.accept(request.reading.take());
    } catch (const SampleFailure& failure) {
      request.task.fail(failure);
    }
    if (request.task.needs_reading()) request.reading = request.task.start_reading(storage_);
  }
  const Clock::duration excess =
      Clock::now() - request.started - cached_read_time(request.task.bytes_read);
  finished_.push_back(
      {std::move(request.task), request.waited ? std::max(excess, {}) : Clock::duration{}});
  requests_[tag].reset();
  free_.push_back(tag);
}

}  // namespace headrace
