#pragma once

#include <vector>

#include "backends/backend.h"
#include "backends/cuda/packed_batch.h"

namespace headrace {

// Packs what the GPU needs to render the images.
class CudaBackend final : public Backend {
 public:
  explicit CudaBackend(size_t slots) : packed_(slots), failed_(slots), on_cpu_(slots) {}

  void reserve(const Stacks& /*stacks*/, size_t /*most_bytes*/) override {}
  // What the GPU can't render is rendered here, and packed as finished pixels.
  void write(const Scene& scene, const Stacks& stacks, size_t slot, Workspace& workspace,
             Stopwatch& stopwatch) override;
  void clear(size_t slot) override { packed_[slot] = {}; }
  void clear() override { packed_.clear(); }
  void borrow(std::span<uint8_t> memory) override { packed_.move_to(memory); }
  size_t size() const override { return packed_.size(); }

  cuda::PackedBatch& packed() { return packed_; }
  // The slots that the GPU's reply says it could not decode. The CPU decodes them next time.
  std::vector<size_t> take_decode_failures();
  // For each slot, why the CPU has rendered it, or null.
  const std::vector<const char*>& reasons_for_cpu() const { return on_cpu_; }

 private:
  cuda::PackedBatch packed_;
  std::vector<uint8_t> failed_;
  std::vector<const char*> on_cpu_;
};

}  // namespace headrace
