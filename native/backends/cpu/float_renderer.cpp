// Renders a scene of floats. It follows the same geometry as the 8-bit renderer, but simply: each
// pass and effect makes a whole image.
#include <algorithm>
#include <limits>

#include "backends/instruction_sets.h"
#include "core/errors.h"
#include "kernels/float_kernels.h"
#include "kernels/floats.h"
#include "kernels/output.h"

namespace headrace::HEADRACE_ISA {
namespace {

// Writes whole vectors of (value - offset) / divisor. Processors differ in the bits of the NaNs
// that they make, so all become the same.
void rescale(const float* from, int count, float offset, float divisor, float* to) {
  const F32 nan = F32{} + std::numeric_limits<float>::quiet_NaN();
  for (int x = 0; x < count; x += kInts) {
    const F32 values = (load<F32>(from + x) - offset) / divisor;
    store(to + x, is_nan(values) ? nan : values);
  }
}

class FloatRenderer final : public Renderer {
 public:
  void render(const Scene& scene, Codec& codec, const Destination& out,
              Stopwatch& stopwatch) override {
    const bool shares = scene.header->compressed && scene.pictures.size() > 1;
    for (int frame = 0; frame < scene.pictures.front().shape.frame_count(); ++frame) {
      const auto decoded = [&](Rect region, FloatBuffer& buffer) {
        return decode(scene, codec, scene.part(frame, region), buffer, stopwatch);
      };
      const Rect common = scene.common_region();
      const FloatImage shared = shares ? decoded(common, shared_) : FloatImage{};
      for (size_t view = 0; view < scene.pictures.size(); ++view) {
        const auto& [geometry, shape, format] = scene.pictures[view];
        const auto [top, left, height, width] = geometry.region;
        image_ = shares ? shared.part({top - common.top, left - common.left, height, width})
                        : decoded(geometry.region, buffers_[current_]);
        transform(geometry);
        write(geometry, *format, out[view] + frame * shape.frame_values() * format->value_bytes());
      }
    }
    stopwatch.lap(Stage::transform);
  }

 private:
  static FloatImage decode(const Scene& scene, Codec& codec, const Part& part, FloatBuffer& buffer,
                           Stopwatch& stopwatch) {
    const FloatImage image = buffer.reshape(part.region.size(), part.channels);
    codec.decode_floats(*scene.header, part, image, stopwatch);
    const auto [low, high] = scene.header->float_range;
    for (int c = 0; c < image.channels && (low != 0 || high != 1); ++c) {
      for (int y = 0; y < image.size.height; ++y)
        rescale(image.line(c, y), image.size.width, low, high - low, image.line(c, y));
    }
    return image;
  }

  // Has `make(next)` fill the next image, which then takes the present one's place.
  template <class Make>
  void replace(Size size, int channels, Make make) {
    current_ = 1 - current_;
    const FloatImage next = buffers_[current_].reshape(size, channels);
    make(next);
    image_ = next;
  }

  void transform(const Geometry& geometry) {
    if (image_.channels > geometry.channels) make_grey();
    if (image_.channels < geometry.channels) {  // every channel is the grey one
      image_.channels = geometry.channels;
      image_.channel_stride = 0;
    }
    if (geometry.transposed) {
      replace({image_.size.width, image_.size.height}, image_.channels,
              [&](const FloatImage& next) { transpose(image_, next); });
    }
    for (const Pass& pass : geometry.passes) {
      run(pass);
      for (const Effect& effect : pass.effects) {
        std::visit([this](const auto& given) { this->apply(given); }, effect);
      }
      image_ = image_.part(pass.wanted);
    }
  }

  // With Pillow's weights.
  void make_grey() {
    replace(image_.size, 1, [&](const FloatImage& next) {
      for (int y = 0; y < next.size.height; ++y) {
        for (int x = 0; x < next.size.width; x += kInts) {
          const auto colour = [&](int c) { return load<F32>(image_.line(c, y) + x); };
          store(next.line(0, y) + x, colour(0) * 0.299F + colour(1) * 0.587F + colour(2) * 0.114F);
        }
      }
    });
  }

  void run(const Pass& pass) {
    const auto keeps = [](const Axis& axis) {
      return axis.kept.backwards == axis.source.backwards;
    };
    // The image has been cropped to what the pass reads. Effects need a copy that they may change.
    if (pass.sampling == Sampling::copy && pass.effects.empty() && keeps(pass.vertical) &&
        keeps(pass.horizontal)) {
      return;
    }
    replace(pass.size(), image_.channels, [&](const FloatImage& next) {
      if (is_filter(pass.sampling)) {
        filter(image_, find_float_taps(pass.vertical, pass.sampling),
               find_float_taps(pass.horizontal, pass.sampling), canvas_.floats, next);
        return;
      }
      find_picks(pass.vertical, pass.sampling, rows_);
      find_picks(pass.horizontal, pass.sampling, columns_);
      pick(image_, rows_, columns_, pass.float_fill, next);
    });
  }

  void apply(const effect::Erase& erase) const {
    for (int c = 0; c < image_.channels; ++c) {
      for (int y = erase.rect.top; y < erase.rect.bottom(); ++y)
        erased_values(erase, c, y, image_.line(c, y) + erase.rect.left);
    }
  }

  void apply(const effect::Blur& blur) {
    replace(image_.size, image_.channels, [&](const FloatImage& next) {
      filter(image_, gaussian_taps(next.size.height, blur.kernel.height, blur.sigma),
             gaussian_taps(next.size.width, blur.kernel.width, blur.sigma), canvas_.floats, next);
    });
  }

  void apply(const effect::Warp& given) { apply_warp(given); }
  void apply(const effect::PillowWarp& given) { apply_warp(given); }
  void apply_warp(const auto& given) {
    replace(given.size, image_.channels,
            [&](const FloatImage& next) { warp(image_, given, canvas_, next); });
  }

  // Python refuses such steps at construction.
  static void apply(const auto& /*other*/) {
    throw SampleFailure("a step is only for 8-bit colour");
  }

  void write(const Geometry& geometry, const OutputFormat& format, uint8_t* out) {
    const auto [height, width] = image_.size;
    const size_t stride = format.channels_first ? 1 : image_.channels;
    const size_t channel_stride = format.channels_first ? image_.size.area() : 1;
    float* line = canvas_.floats.reserve(width + kShorts);
    std::fill_n(line + width, kShorts, 0.0F);
    for (int y = 0; y < height; ++y) {
      for (int c = 0; c < image_.channels; ++c) {
        const size_t given = c % format.mean.size();
        rescale(image_.line(c, y), width, format.mean[given], format.deviation[given], line);
        for (const effect::Erase& erase : geometry.erasures) {
          if (y >= erase.rect.top && y < erase.rect.bottom())
            erased_values(erase, c, y, line + erase.rect.left);
        }
        const size_t first = c * channel_stride + stride * y * width;
        write_floats(line, width, format.dtype, stride, out + first * format.value_bytes());
      }
    }
  }

  FloatBuffer shared_;  // what all views are made from
  std::array<FloatBuffer, 2> buffers_;
  size_t current_ = 0;
  FloatImage image_;
  Canvas canvas_;
  std::vector<int> rows_;
  std::vector<int> columns_;
};

}  // namespace

std::unique_ptr<Renderer> make_float_renderer() { return std::make_unique<FloatRenderer>(); }

}  // namespace headrace::HEADRACE_ISA
