// Usage: stress FOLDER/
// Drives the engine as a loader would, cancelling and closing at random, for ThreadSanitizer.
#include <deque>
#include <iostream>
#include <thread>

#include "backends/cpu/backend.h"
#include "engine/engine.h"
#include "io/listing.h"
#include "trial.h"

namespace {

using namespace headrace;
using namespace std::chrono_literals;

constexpr size_t kBatchSize = 12;

// Stands in for Python's threads. It gives grey pixels to a task that needs any.
void help(Engine& engine, InstructionSet set) {
  Workspace workspace(set);
  static const uint8_t kGrey = 128;
  while (!engine.closed()) {
    std::optional<Task> task = engine.take_over(5ms);
    if (!task) continue;
    if (task->need != Need::prepare || task->program > 0) {
      task->sample.image = Decoded{{&kGrey, {0, {9, 9}, 1}}};
      task->is_read = task->has_image = true;
    }
    task->prepared = true;
    if (!task->is_read || task->program == 0) {
      engine.resume(std::move(*task));
      continue;
    }
    Stopwatch stopwatch;
    task->need = Need::nothing;
    process(*task, workspace, stopwatch);
    engine.finish(*task, stopwatch.times());
  }
}

std::shared_ptr<Batch> submit(Engine& engine, const std::shared_ptr<const SampleIndex>& files,
                              uint64_t step) {
  auto batch = engine.new_batch(0, kBatchSize, false, SIZE_MAX);
  std::vector<Task> tasks(kBatchSize);
  for (size_t slot = 0; slot < kBatchSize; ++slot) {
    Task& task = tasks[slot];
    task.batch = batch;
    task.slot = slot;
    task.position = step * kBatchSize + slot;
    if (task.position % 5 != 0) task.sample_index = files;
    task.number = task.position % files->size();
  }
  engine.submit(std::move(tasks));
  return batch;
}

// Each step's batch must hash to what `known` holds from an earlier run.
void run(const std::shared_ptr<const SampleIndex>& files, Random random, size_t programs,
         std::vector<std::optional<uint64_t>>& known) {
  Program program;
  const Step resize{
      [](Planner& planner, Random&) { planner.resize({32, 32}, Sampling::bilinear); }};
  program.views = {{{resize}, {Dtype::float32, true, {1}, {0}, {}, {}}}};
  const InstructionSet set = instruction_sets().back();
  const auto from_one = [&](int most) { return size_t{1} + random.up_to(most - 1); };
  const Threads threads{from_one(6), from_one(8), random.up_to(1) == 0, random.up_to(1) == 0,
                        from_one(5000)};
  const Recipe recipe{std::vector(programs, program), static_cast<Prepares>(random.up_to(2))};
  const auto engine = Engine::start(recipe, set, threads, 3);
  std::array helpers = {std::thread(help, std::ref(*engine), set),
                        std::thread(help, std::ref(*engine), set)};
  std::deque<std::shared_ptr<Batch>> ahead;
  bool same = true;
  for (size_t step = 0, end = 1 + random.up_to(static_cast<int>(known.size()) - 1); step < end;
       ++step) {
    while (ahead.size() < 3) ahead.push_back(submit(*engine, files, step + ahead.size()));
    if (random.up_to(4) == 0) {
      engine->cancel(*ahead.front());
    } else {
      while (!engine->wait(*ahead.front(), 10ms)) engine->tally();
      const uint64_t hash =
          testing::hash(dynamic_cast<CpuBackend&>(ahead.front()->backend()).images());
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
      std::make_shared<const FileIndex>(list_tree(arguments.at(0), {".jpg", ".png"}, [] {}).files);
  if (files->size() == 0) throw std::runtime_error("no images");
  for (const size_t programs : {1, 2}) {
    std::vector<std::optional<uint64_t>> known(20);
    for (uint64_t seed = 0; seed < 20; ++seed) run(files, {seed, programs}, programs, known);
  }
  std::cout << "40 engines agreed on " << files->size() << " files\n";
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
