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

Rule grayscale(const Arguments& given) {
  return [channels = given.integer("num_output_channels")](Planner& planner, Random&) {
    planner.paint(effect::Grey{channels});
  };
}

// Paints the effect with the step's probability.
Rule sometimes(const Arguments& given, const Effect& effect) {
  return [effect, p = given.number("p")](Planner& planner, Random& random) {
    if (random.uniform() < p) planner.paint(effect);
  };
}

Rule random_grayscale(const Arguments& given) { return sometimes(given, effect::Grey{}); }

Rule random_equalize(const Arguments& given) { return sometimes(given, effect::Equalize{}); }

Rule random_autocontrast(const Arguments& given) {
  return sometimes(given, effect::Autocontrast{});
}

Rule random_invert(const Arguments& given) { return sometimes(given, effect::Solarize{0}); }

Rule random_solarize(const Arguments& given) {
  return sometimes(given, effect::Solarize{given.number("threshold")});
}

Rule random_posterize(const Arguments& given) {
  return sometimes(given, effect::Posterize{given.integer("bits")});
}

Rule random_adjust_sharpness(const Arguments& given) {
  return sometimes(given, effect::Sharpness{given.number("sharpness_factor")});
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

// Values like those of noise, but one for each channel.
ChannelValues random_colour(bool normalized, Random& random) {
  ChannelValues values{std::vector<float>(kMaxChannels)};
  for (float& value : values.given) {
    value = static_cast<float>(normalized ? draw_normal(random) : random.up_to(255));
  }
  return values;
}

Rule erasing(const Arguments& given, int least_patches, int most_patches, bool per_pixel) {
  const auto* numbers = std::get_if<Arguments::Numbers>(&given.fields.at("value"));  // or "random"
  const size_t count = numbers != nullptr ? numbers->size() : 0;
  ChannelValues values;
  if (count > 0) values.given.assign(numbers->begin(), numbers->end());
  return [=, p = given.number("p"), scale = given.range("scale"), ratio = given.range("ratio")](
             Planner& planner, Random& random) {
    if (random.uniform() >= p) return;
    check_count("RandomErasing", count, "values", planner.channels());
    const int spread = most_patches - least_patches;
    const int patches = least_patches + (spread > 0 ? random.up_to(spread) : 0);
    for (int n = 0; n < patches; ++n) {
      const Bounds share{scale.low / patches, scale.high / patches};
      const auto patch = random_patch(planner.size(), share, ratio, random);
      if (!patch) continue;
      effect::Erase erase{*patch, values, {}};
      if (count == 0 && per_pixel) erase.noise = random.next();
      if (count == 0 && !per_pixel) erase.values = random_colour(planner.normalized(), random);
      planner.paint(erase);
    }
  };
}

Rule random_erasing(const Arguments& given) { return erasing(given, 1, 1, true); }

Rule timm_erasing(const Arguments& given) {
  return erasing(given, given.integer("count", 0), given.integer("count", 1),
                 given.integer("per_pixel") != 0);
}

// Its arithmetic is the view's output format.
Rule normalize(const Arguments&) {
  return [](Planner& planner, Random&) { planner.normalize(); };
}

}  // namespace

Rules colour_rules() {
  return {{"ColorJitter", color_jitter},
          {"RandomGrayscale", random_grayscale},
          {"RandomSolarize", random_solarize},
          {"GaussianBlur", gaussian_blur},
          {"Grayscale", grayscale},
          {"RandomEqualize", random_equalize},
          {"RandomAutocontrast", random_autocontrast},
          {"RandomInvert", random_invert},
          {"RandomPosterize", random_posterize},
          {"RandomAdjustSharpness", random_adjust_sharpness},
          {"RandomErasing", random_erasing},
          {"TimmErasing", timm_erasing},
          {"Normalize", normalize}};
}

}  // namespace headrace
