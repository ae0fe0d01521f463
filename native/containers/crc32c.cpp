#include "containers/crc32c.h"

#include <array>

#include "core/crc.h"
#include "core/unaligned.h"

#ifdef __x86_64__
#include <immintrin.h>
#define HEADRACE_WITH_CRC [[gnu::target("sse4.2")]]
#else
#include <asm/hwcap.h>
#include <sys/auxv.h>
#define HEADRACE_WITH_CRC
#endif

namespace headrace {
namespace {

constexpr uint32_t kPolynomial = 0x82F63B78;

constexpr size_t kStreamBytes = 512;
const crc::Tables kByTable(kPolynomial);
const crc::Advance kByStream(kPolynomial, kStreamBytes);

HEADRACE_WITH_CRC inline uint64_t crc_word(uint64_t state, const uint8_t* eight_bytes) {
#ifdef __x86_64__
  return _mm_crc32_u64(state, read_as<uint64_t>(eight_bytes));
#else
  asm(".arch_extension crc\n crc32cx %w0, %w0, %x1"
      : "+r"(state)
      : "r"(read_as<uint64_t>(eight_bytes)));
  return state;
#endif
}

// The CRC instruction takes three cycles and one can start in each, so three streams interleave.
HEADRACE_WITH_CRC uint32_t continue_in_hardware(uint64_t state, Bytes bytes) {
  for (; bytes.size() >= 3 * kStreamBytes; bytes = bytes.subspan(3 * kStreamBytes)) {
    uint64_t second = 0;
    uint64_t third = 0;
#pragma GCC unroll 8
    for (size_t at = 0; at < kStreamBytes; at += 8) {
      state = crc_word(state, &bytes[at]);
      second = crc_word(second, &bytes[kStreamBytes + at]);
      third = crc_word(third, &bytes[2 * kStreamBytes + at]);
    }
    state = kByStream(kByStream(state) ^ second) ^ third;
  }
  for (; bytes.size() >= 8; bytes = bytes.subspan(8)) state = crc_word(state, bytes.data());
  return kByTable(state, bytes);
}

#ifdef __x86_64__

constexpr size_t kFolded = 256;

template <size_t kDistance>
constexpr std::array kFoldConstants = crc::fold_constants(kPolynomial, kDistance);

[[gnu::target("avx512f,vpclmulqdq")]] uint32_t fold(uint32_t state, Bytes bytes) {
  const auto [for_low, for_high] = kFoldConstants<kFolded>;
  const __m512i powers = _mm512_set4_epi64(for_high, for_low, for_high, for_low);
  using Block [[gnu::vector_size(64)]] = long long;
  auto sums = read_as<std::array<Block, kFolded / sizeof(Block)>>(bytes.data());
  sums[0] ^= Block{state};
  for (bytes = bytes.subspan(kFolded); bytes.size() >= kFolded; bytes = bytes.subspan(kFolded)) {
#pragma GCC unroll 4
    for (size_t n = 0; n < sums.size(); ++n) {
      sums[n] = _mm512_clmulepi64_epi128(sums[n], powers, 0x00) ^
                _mm512_clmulepi64_epi128(sums[n], powers, 0x11) ^
                _mm512_loadu_si512(&bytes[n * sizeof(Block)]);
    }
  }
  const auto left = std::bit_cast<std::array<uint8_t, kFolded>>(sums);
  return continue_in_hardware(continue_in_hardware(0, left), bytes);
}

// With 256-bit vectors, folding may be no faster than the CRC instruction, but it uses other
// execution units. So a round folds its first half while three streams take its second.
[[gnu::target("avx2,vpclmulqdq")]] uint32_t fold_beside_streams(uint32_t state, Bytes bytes) {
  using Block [[gnu::vector_size(32)]] = long long;
  constexpr size_t kHalf = 3 * kStreamBytes;
  std::array<Block, 3> sums{};
  const Block near =
      _mm256_broadcastsi128_si256(std::bit_cast<__m128i>(kFoldConstants<sizeof sums>));
  const Block past_streams =
      _mm256_broadcastsi128_si256(std::bit_cast<__m128i>(kFoldConstants<sizeof sums + kHalf>));
  for (; bytes.size() >= 2 * kHalf; bytes = bytes.subspan(2 * kHalf)) {
    std::array<uint64_t, 3> streams{};
    Block powers = past_streams;
    Block joining{state};
#pragma GCC unroll 16
    for (size_t at = 0; at < kStreamBytes; at += sizeof(Block)) {
#pragma GCC unroll 3
      for (size_t n = 0; n < 3; ++n) {
        sums[n] = _mm256_clmulepi64_epi128(sums[n], powers, 0x00) ^
                  _mm256_clmulepi64_epi128(sums[n], powers, 0x11) ^
                  _mm256_loadu_si256(reinterpret_cast<const __m256i*>(&bytes[3 * at]) + n);
#pragma GCC unroll 4
        for (size_t word = 0; word < sizeof(Block); word += 8) {
          streams[n] = crc_word(streams[n], &bytes[kHalf + n * kStreamBytes + at + word]);
        }
      }
      sums[0] ^= joining;
      joining = Block{};
      powers = near;
    }
    state = kByStream(kByStream(streams[0]) ^ streams[1]) ^ streams[2];
  }
  const uint32_t folded =
      continue_in_hardware(0, std::bit_cast<std::array<uint8_t, sizeof sums>>(sums));
  return continue_in_hardware(kByStream(kByStream(kByStream(folded))) ^ state, bytes);
}

#endif

bool has_instruction() {
#ifdef __x86_64__
  return __builtin_cpu_supports("sse4.2");
#else
  return (getauxval(AT_HWCAP) & HWCAP_CRC32) != 0;
#endif
}

}  // namespace

uint32_t crc32c_by_table(Bytes bytes) { return ~kByTable(~0U, bytes); }

uint32_t crc32c(Bytes bytes) {
#ifdef __x86_64__
  if (bytes.size() >= 16 * kFolded && __builtin_cpu_supports("vpclmulqdq")) {
    if (__builtin_cpu_supports("avx512f")) return ~fold(~0U, bytes);
    if (__builtin_cpu_supports("avx2")) return ~fold_beside_streams(~0U, bytes);
  }
#endif
  return has_instruction() ? ~continue_in_hardware(~0U, bytes) : crc32c_by_table(bytes);
}

}  // namespace headrace
