// Steps that change pixels' values and move nothing.
#include <array>
#include <utility>

#include "steps/steps.h"

namespace headrace {
namespace {

Rule color_jitter(const Arguments& given) {
  return [brightness = given.range_or("brightness", 1), contrast = given.range_or("contrast", 1),
          saturation = given.range_or("saturation", 1),
          hue = given.range_or("hue", 0)](Planner& planner, Random& random) {
    std::array<Effect, 4> effects = {
        effect::Brightness{brightness.draw(random)}, effect::Contrast{contrast.draw(random)},
        effect::Saturation{saturation.draw(random)}, effect::Hue{hue.draw(random)}};
    for (int last = effects.size() - 1; last >= 0; --last) {
      std::swap(effects[random.up_to(last)], effects[last]);
      planner.paint(effects[last]);
    }
  };
}

Rule random_grayscale(const Arguments& given) {
  return [p = given.number("p")](Planner& planner, Random& random) {
    if (random.uniform() < p) planner.paint(effect::Grey{});
  };
}

Rule random_solarize(const Arguments& given) {
  return [threshold = given.number("threshold"), p = given.number("p")](Planner& planner,
                                                                        Random& random) {
    if (random.uniform() < p) planner.paint(effect::Solarize{threshold});
  };
}

Rule gaussian_blur(const Arguments& given) {
  const Size kernel{given.integer("kernel_size", 1), given.integer("kernel_size", 0)};
  return [kernel, sigma = given.range("sigma")](Planner& planner, Random& random) {
    planner.paint(effect::Blur{kernel, sigma.draw(random)});
  };
}

std::optional<Rect> random_patch(Size size, Bounds scale, Bounds ratios, Random& random) {
  constexpr int kAttempts = 10;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    const double area = static_cast<double>(size.area()) * scale.draw(random);
    const double ratio = ratios.draw_logarithmic(random);
    const int height = round_even(std::sqrt(area * ratio));
    const int width = round_even(std::sqrt(area / ratio));
    if (height < size.height && width < size.width) {
      return Rect{random.up_to(size.height - height), random.up_to(size.width - width), height,
                  width};
    }
  }
  return std::nullopt;
}

Rule random_erasing(const Arguments& given) {
  const auto* numbers = std::get_if<Arguments::Numbers>(&given.fields.at("value"));  // or "random"
  const size_t count = numbers != nullptr ? numbers->size() : 0;
  std::array<float, kMaxChannels> values{};
  for (size_t c = 0; c < values.size() && count > 0; ++c) {
    values[c] = static_cast<float>(given.number("value", c % count));
  }
  return [values, count, p = given.number("p"), scale = given.range("scale"),
          ratio = given.range("ratio")](Planner& planner, Random& random) {
    if (random.uniform() >= p) return;
    check_count("RandomErasing", count, "values", planner.channels());
    if (const auto patch = random_patch(planner.size(), scale, ratio, random)) {
      planner.paint(
          effect::Erase{*patch, values, count == 0 ? std::optional(random.next()) : std::nullopt});
    }
  };
}

// Its arithmetic is the view's output format.
Rule normalize(const Arguments&) {
  return [](Planner& planner, Random&) { planner.normalize(); };
}

}  // namespace

Rules colour_rules() {
  return {{"ColorJitter", color_jitter},       {"RandomGrayscale", random_grayscale},
          {"RandomSolarize", random_solarize}, {"GaussianBlur", gaussian_blur},
          {"RandomErasing", random_erasing},   {"Normalize", normalize}};
}

}  // namespace headrace
