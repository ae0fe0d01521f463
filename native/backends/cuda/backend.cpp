#include "backends/cuda/backend.h"

namespace headrace {

void CudaBackend::write(const Scene& scene, const Stacks& /*stacks*/, size_t slot,
                        Workspace& workspace, Stopwatch& stopwatch) {
  on_cpu_[slot] = failed_[slot] != 0 && scene.header->compressed
                      ? "damaged JPEG data"
                      : workspace.pack(scene, false, packed_, slot, stopwatch);
  if (on_cpu_[slot] == nullptr) return;
  const OutputFormat unchanged;
  Scene in_levels = scene;
  in_levels.pictures.front().format = &unchanged;
  const Shape shape = scene.pictures.front().shape;
  const Memory levels(shape.values());
  workspace.render(in_levels, {Stacks(in_levels, 1), levels.data()}, stopwatch);
  const Pixels made{levels.data(),
                    shape,
                    static_cast<ptrdiff_t>(shape.frame_values()),
                    ptrdiff_t{shape.size.width} * shape.channels,
                    shape.channels,
                    1};
  workspace.pack(workspace.plan_copy(made, unchanged), true, packed_, slot, stopwatch);
}

std::vector<size_t> CudaBackend::take_decode_failures() {
  std::vector<size_t> slots;
  for (size_t slot = 0; slot < failed_.size(); ++slot) {
    if (!packed_.decode_failed(slot)) continue;
    failed_[slot] = 1;
    clear(slot);
    slots.push_back(slot);
  }
  return slots;
}

}  // namespace headrace
