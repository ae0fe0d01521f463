// libFuzzer's target. Beside what the sanitizers notice, all levels must agree.
#include <cstdlib>
#include <optional>

#include "trial.h"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace headrace;
  using namespace headrace::testing;
  const Bytes file(data, size);
  const uint64_t number = hash(file) >> 32;
  Program program = program_numbered(number % 3 == 0 ? 0 : number);
  program.max_pixels = 1 << 20;
  std::optional<Outcome> first;
  for (const Level& level : supported_levels()) {
    // A new workspace's buffers are as small as this file allows, which shows overruns best.
    Workspace workspace(level);
    const Outcome outcome = run_trial(workspace, program, file);
    if (first.value_or(outcome) != outcome) std::abort();
    first = outcome;
  }
  return 0;
}
