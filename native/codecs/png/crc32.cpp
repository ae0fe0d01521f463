#include "codecs/png/crc32.h"

#include <bit>

#include "core/crc.h"

#ifdef __x86_64__
#include <immintrin.h>
#else
#include <asm/hwcap.h>
#include <sys/auxv.h>
#endif

namespace headrace::png {
namespace {

constexpr uint32_t kPolynomial = 0xEDB88320;
constexpr size_t kStep = 64;
const crc::Tables kByTable(kPolynomial);

#ifdef __x86_64__

bool has_instruction() { return __builtin_cpu_supports("pclmul"); }

[[gnu::target("pclmul")]] uint32_t continue_in_hardware(uint32_t state, Bytes bytes) {
  using Block [[gnu::vector_size(16)]] = long long;
  constexpr auto kPowers =
      std::bit_cast<std::array<long long, 2>>(crc::fold_constants(kPolynomial, kStep));
  const Block powers = {kPowers[0], kPowers[1]};
  auto sums = read_as<std::array<Block, kStep / sizeof(Block)>>(bytes.data());
  sums[0] ^= Block{state};
  for (size_t at = kStep; at < bytes.size(); at += kStep) {
#pragma GCC unroll 4
    for (size_t n = 0; n < sums.size(); ++n) {
      sums[n] = _mm_clmulepi64_si128(sums[n], powers, 0x00) ^
                _mm_clmulepi64_si128(sums[n], powers, 0x11) ^
                read_as<Block>(&bytes[at + n * sizeof(Block)]);
    }
  }
  return kByTable(0, std::bit_cast<std::array<uint8_t, kStep>>(sums));
}

#else

bool has_instruction() { return (getauxval(AT_HWCAP) & HWCAP_CRC32) != 0; }

uint32_t continue_in_hardware(uint32_t state, Bytes bytes) {
  for (size_t at = 0; at < bytes.size(); at += 8) {
    asm(".arch_extension crc\n crc32x %w0, %w0, %x1"
        : "+r"(state)
        : "r"(read_as<uint64_t>(&bytes[at])));
  }
  return state;
}

#endif

}  // namespace

uint32_t crc32(Bytes bytes) {
  const size_t steps = bytes.size() - bytes.size() % kStep;
  if (steps == 0 || !has_instruction()) return ~kByTable(~0U, bytes);
  return ~kByTable(continue_in_hardware(~0U, bytes.first(steps)), bytes.subspan(steps));
}

}  // namespace headrace::png
