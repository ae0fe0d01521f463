#include "backends/instruction_sets.h"

#define HEADRACE_INSTRUCTION_SET(NAME)                                                     \
  namespace NAME {                                                                         \
  Codecs make_codecs();                                                                    \
  std::unique_ptr<Renderer> make_renderer();                                               \
  std::unique_ptr<Renderer> make_float_renderer();                                         \
  std::unique_ptr<Packer> make_packer();                                                   \
  constexpr InstructionSet kSet = {#NAME, make_codecs, make_renderer, make_float_renderer, \
                                   make_packer};                                           \
  }

namespace headrace {

HEADRACE_INSTRUCTION_SET(portable)
#ifdef __x86_64__
HEADRACE_INSTRUCTION_SET(avx2)
HEADRACE_INSTRUCTION_SET(avx512)
#endif

std::vector<InstructionSet> instruction_sets() {
  std::vector<InstructionSet> sets = {portable::kSet};
#ifdef __x86_64__
  // Every processor with AVX2 and BMI2 also has the rest that we use: LZCNT, MOVBE and F16C.
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("bmi2")) return sets;
  sets.push_back(avx2::kSet);
#ifndef HEADRACE_EMULATE_AVX512
  if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512vbmi") &&
      __builtin_cpu_supports("avx512vbmi2"))
#endif
    sets.push_back(avx512::kSet);
#endif
  return sets;
}

}  // namespace headrace
