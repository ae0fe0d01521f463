// Usage: stress FOLDER/
// Drives the engine as a loader would, cancelling and closing at random, for ThreadSanitizer.
#include <deque>
#include <iostream>
#include <thread>

#include "engine/engine.h"
#include "io/listing.h"
#include "trial.h"

namespace {

using namespace headrace;
using namespace std::chrono_literals;

constexpr size_t kBatchSize = 12;

// Stands in for the threads that call Pillow.
void help(Engine& engine, InstructionSet level) {
  Workspace workspace(level);
  const uint8_t grey = 128;
  while (!engine.closed()) {
    if (const std::optional<Task> task = engine.take_over(5ms)) {
      Stopwatch stopwatch;
      task->batch->render(task->slot, task->position, Decoded{{&grey, {0, {9, 9}, 1}}}, workspace,
                          stopwatch);
      engine.finish(*task, stopwatch);
    }
  }
}

std::shared_ptr<Batch> submit(Engine& engine, const std::shared_ptr<const SampleIndex>& files,
                              uint64_t step) {
  auto batch = engine.new_batch(0, kBatchSize);
  std::vector<Task> tasks(kBatchSize);
  for (size_t slot = 0; slot < kBatchSize; ++slot) {
    Task& task = tasks[slot];
    task.batch = batch;
    task.slot = slot;
    task.position = step * kBatchSize + slot;
    task.sample_index = files;
    task.number = task.position % files->size();
  }
  engine.submit(std::move(tasks));
  return batch;
}

// Each step's batch must hash to what `known` holds from an earlier run.
void run(const std::shared_ptr<const SampleIndex>& files, Random random,
         std::vector<std::optional<uint64_t>>& known) {
  Program program;
  const Step resize{
      [](Planner& planner, Random&) { planner.resize({32, 32}, Sampling::bilinear); }};
  program.views = {{{resize}, {Dtype::float32, true, {1}, {0}}}};
  const InstructionSet level = instruction_sets().back();
  const auto from_one = [&](int most) { return size_t{1} + random.up_to(most - 1); };
  const Threads threads{from_one(6), from_one(8), random.up_to(1) == 0, random.up_to(1) == 0,
                        from_one(5000)};
  const auto engine = Engine::start({program, false, 0}, level, threads, 3);
  std::array helpers = {std::thread(help, std::ref(*engine), level),
                        std::thread(help, std::ref(*engine), level)};
  std::deque<std::shared_ptr<Batch>> ahead;
  bool same = true;
  for (size_t step = 0, end = 1 + random.up_to(static_cast<int>(known.size()) - 1); step < end;
       ++step) {
    while (ahead.size() < 3) ahead.push_back(submit(*engine, files, step + ahead.size()));
    if (random.up_to(4) == 0) {
      engine->cancel(*ahead.front());
    } else {
      while (!engine->wait(*ahead.front(), 10ms)) engine->tally();
      const uint64_t hash = testing::hash(ahead.front()->images());
      same &= known[step].value_or(hash) == hash;
      known[step] = hash;
    }
    ahead.pop_front();
  }
  engine->close();
  for (std::thread& helper : helpers) helper.join();
  if (!same) throw std::runtime_error("a batch differs between runs");
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  const auto files =
      std::make_shared<const FileIndex>(list_tree(arguments.at(0), {".jpg"}, [] {}).files);
  if (files->size() == 0) throw std::runtime_error("no .jpg files");
  std::vector<std::optional<uint64_t>> known(20);
  for (uint64_t seed = 0; seed < 40; ++seed) run(files, {seed}, known);
  std::cout << "40 engines agreed on " << files->size() << " files\n";
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
