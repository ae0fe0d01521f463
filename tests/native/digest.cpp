// Usage: digest INSTRUCTION_SET FILE...
// Prints each file's CRC and hashes of what programs make of it, to compare levels and processors.
#include <algorithm>
#include <iostream>

#include "containers/crc32c.h"
#include "io/reading.h"
#include "reduction.h"
#include "trial.h"
#include "yuv_video.h"

int main(int argc, char** argv) try {
  using namespace headrace;
  using namespace headrace::testing;
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  const auto sets = instruction_sets();
  const auto set =
      std::ranges::find(sets, std::string_view(arguments.at(0)), &InstructionSet::name);
  if (set == sets.end()) throw std::runtime_error("this processor lacks that instruction set");
  Workspace workspace(*set);
  Storage storage;
  uint64_t number = 0;
  for (const std::string& path : std::span(arguments).subspan(1)) {
    Reading reading({path, std::nullopt}, storage);
    reading.finish();
    const Content content = reading.take();
    const Bytes file = content.bytes;
    std::cout << crc32c(file);
    const auto report = [&](const Program& program, const Input& input) {
      const Outcome outcome = run_trial(workspace, program, input, number % 4 == 0 ? number : 0);
      std::cout << ' ' << (outcome.refused ? "refused" : std::to_string(outcome.pixels));
    };
    report(program_numbered(0), file);
    for (int n = 0; n < 6; ++n) report(program_numbered(++number), file);
    const Decoded raw = as_array(file, number);
    if (raw.pixels.shape.size.area() > 0) report(program_numbered(++number), raw);
    for (int n = 0; n < 2; ++n) {
      const Program program = with_floats(program_numbered(++number));
      const Decoded deep = as_deep_array(file, number, program);
      report(program, n == 0 || deep.pixels.shape.size.area() == 0 ? Input(file) : deep);
    }
    for (int n = 0; n < 4; ++n) {
      const Reduction reduction(file, ++number);
      report(reduction.program(), reduction.input());
    }
    const YuvVideo video(file, ++number);
    report(program_numbered(number % 2 * number), video.input());
    std::cout << '\n';
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
