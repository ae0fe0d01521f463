// Buckets. The batch says which size its images get, so they agree whatever their real sizes are.
#include <algorithm>

#include "steps/steps.h"

namespace headrace {
namespace {

// The smallest size of the image's aspect ratio that covers `bucket`, to the nearest pixel.
Size covering(Size image, Size bucket) {
  const auto side = [](double own, double other, double wanted_other, int least) {
    return std::max(checked_side(round_even(own * wanted_other / other)), least);
  };
  return {side(image.height, image.width, bucket.width, bucket.height),
          side(image.width, image.height, bucket.height, bucket.width)};
}

Rule buckets(const Arguments& given) {
  return [sides = given.numbers("sizes"), filter = given.sampling("interpolation"),
          is_random = given.integer("random_crop") != 0](Planner& planner, Random& random) {
    const Size bucket{static_cast<int>(sides.at(2 * planner.bucket())),
                      static_cast<int>(sides.at(2 * planner.bucket() + 1))};
    const Size resized = covering(planner.size(), bucket);
    const auto offset = [&](int spare) {
      return is_random ? random.up_to(spare) : round_even(spare / 2.0);
    };
    const Rect kept{offset(resized.height - bucket.height), offset(resized.width - bucket.width),
                    bucket.height, bucket.width};
    planner.resize(resized, filter);
    planner.crop(kept);
    planner.bucket_crop() = {resized, kept};
  };
}

}  // namespace

Rules bucket_rules() { return {{"Buckets", buckets}}; }

}  // namespace headrace
