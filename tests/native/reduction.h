// Random programs seldom shrink an array enough for it to be read in place, so this trial does.
#pragma once

#include <cmath>

#include "trial.h"

namespace headrace::testing {

class Reduction {
 public:
  // The pixels repeat the file's bytes, and have no slack. `number` picks the rest.
  Reduction(Bytes file, uint64_t number) : program_(program_numbered(0)) {
    Random random{number};
    const Size size{8 + random.up_to(4), 1 + random.up_to(24)};
    const auto times = [&](int side, double least) {
      return static_cast<int>(std::ceil(side * (least + (16 - least) * random.uniform())));
    };
    shape_ = {0, {times(size.height, 2), times(size.width, 3)}, 1 + random.up_to(kMaxChannels - 1)};
    pixels_.resize(shape_.values());
    for (size_t n = 0; n < pixels_.size() && !file.empty(); ++n) pixels_[n] = file[n % file.size()];

    using Numbers = headrace::Arguments::Numbers;
    const auto add = [&](const std::string& name, double height, double width) {
      headrace::Arguments given;
      given.fields = {
          {"size", Numbers{height, width}}, {"interpolation", "bilinear"}, {"p", Numbers{0.5}}};
      program_.views[0].steps.push_back(make_step(name, given, random.up_to(1 << 20)));
    };
    for (const char* name : {"RandomHorizontalFlip", "RandomVerticalFlip", "Resize",
                             "RandomHorizontalFlip", "RandomVerticalFlip"}) {
      add(name, size.height, size.width);
    }
    const int kept_height = size.height - random.up_to(3);
    add("CenterCrop", kept_height, size.width - random.up_to(size.width / 2));
    program_.channels = random.up_to(3) == 0 ? 3 : 0;
  }

  const Program& program() const { return program_; }
  Decoded input() const {
    const ptrdiff_t pixel = shape_.channels;
    return {{pixels_.data(), shape_, 0, pixel * shape_.size.width, pixel, 1}};
  }

 private:
  Program program_;
  Shape shape_;
  std::vector<uint8_t> pixels_;
};

}  // namespace headrace::testing
