// The fused pass, behind an interface that hides the instruction set.
#pragma once

#include <memory>
#include <string_view>
#include <variant>
#include <vector>

#include "core/image.h"
#include "core/stopwatch.h"
#include "jpeg/header.h"
#include "plan/geometry.h"
#include "plan/program.h"

namespace headrace {

using Image = std::variant<jpeg::Header, Pixels>;

// Holds the scratch memory of one thread.
class Renderer {
 public:
  virtual ~Renderer() = default;
  // Writes an image of `shape` to `out`. Throws Declined or SampleFailure.
  virtual void render(const Image& image, const Geometry& geometry, const Shape& shape,
                      const OutputFormat& format, uint8_t* out, Stopwatch& stopwatch) = 0;
};

// One for each level; see Note [Levels] in kernels/simd.h.
namespace portable {
std::unique_ptr<Renderer> make_renderer();
}
namespace avx2 {
std::unique_ptr<Renderer> make_renderer();
}
namespace avx512 {
std::unique_ptr<Renderer> make_renderer();
}

struct Level {
  std::string_view name;
  std::unique_ptr<Renderer> (*make_renderer)();
};

// Those that this processor can run, slowest first.
std::vector<Level> supported_levels();

}  // namespace headrace
