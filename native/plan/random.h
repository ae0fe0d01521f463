// All randomness is a pure function of a few integers. Users' runs depend on every constant here:
// tests/sampling/test_reproducible.py pins the results.
#pragma once

#include <cstdint>
#include <initializer_list>

namespace headrace {

// SplitMix64 (Steele, Lea and Flood), started from a hash of its key.
class Random {
 public:
  Random(std::initializer_list<uint64_t> key) {
    for (const uint64_t part : key) state_ = mix((state_ + kIncrement) ^ part);
  }

  static uint64_t mix(uint64_t x) {
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9;
    x = (x ^ (x >> 27)) * 0x94D049BB133111EB;
    return x ^ (x >> 31);
  }

  uint64_t next() { return mix(state_ += kIncrement); }
  double uniform() { return static_cast<double>(next() >> 11) * 0x1p-53; }
  double uniform(double low, double high) { return low + (high - low) * uniform(); }
  // From 0 to `last`, inclusive.
  int up_to(int last) { return static_cast<int>(next() % (static_cast<uint64_t>(last) + 1)); }

 private:
  static constexpr uint64_t kIncrement = 0x9E3779B97F4A7C15;
  uint64_t state_ = 0;
};

// The numbers that determine all of a sample's random values.
struct SampleKey {
  uint64_t seed = 0;
  uint64_t epoch = 0;
  uint64_t position = 0;
  uint64_t bucket = 0;  // the number of the size that Buckets gives its batch

  Random random_values(uint64_t random_step) const { return {seed, epoch, position, random_step}; }
};

}  // namespace headrace
