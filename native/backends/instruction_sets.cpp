#include "backends/cpu/renderer.h"

namespace headrace {

std::vector<InstructionSet> instruction_sets() {
  std::vector<InstructionSet> levels = {{"portable", portable::make_renderer}};
#ifdef __x86_64__
  // Every processor with AVX2 and BMI2 also has the rest of this level: LZCNT, MOVBE and F16C.
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2")) {
    levels.push_back({"avx2", avx2::make_renderer});
    if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512vbmi") &&
        __builtin_cpu_supports("avx512vbmi2")) {
      levels.push_back({"avx512", avx512::make_renderer});
    }
  }
#endif
  return levels;
}

}  // namespace headrace
