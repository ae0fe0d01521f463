// Draws instance masks row by row. Each instance is a frame.
#pragma once

#include <algorithm>
#include <vector>

#include "codecs/codec.h"
#include "codecs/instances/instances.h"

namespace headrace {

class InstanceRows final : public RowSource {
 public:
  void open(const Instances& instances, int instance, Rect region) {
    region_ = region;
    crossings_.clear();
    instances.find_crossings(instance, region.left, region.right(), crossings_);
    std::ranges::sort(crossings_, {}, &Crossing::y);
    passed_ = 0;
    covers_.assign(region.width, 0);
    pixels_.assign(region.width + kRowSlack, 0);
  }

  // Two rows differ only at the crossings between them, so they may come in any order.
  Row row(int y) override {
    y += region_.top;
    while (passed_ < crossings_.size() && crossings_[passed_].y <= y)
      pass(crossings_[passed_++], 1);
    while (passed_ > 0 && crossings_[passed_ - 1].y > y) pass(crossings_[--passed_], -1);
    return {pixels_.data()};
  }

 private:
  void pass(const Crossing& crossing, int direction) {
    const int x = crossing.x - region_.left;
    covers_[x] += crossing.change * direction;
    pixels_[x] = covers_[x] > 0 ? 1 : 0;
  }

  Rect region_;
  std::vector<Crossing> crossings_;
  size_t passed_ = 0;
  std::vector<int> covers_;
  std::vector<uint8_t> pixels_;
};

class InstanceCodec final : public Codec {
 public:
  bool recognizes(const Input& input) const override {
    return std::holds_alternative<const Instances*>(input);
  }

  std::shared_ptr<ImageHeader> read_header(const Input& input,
                                           const DecodeOptions& /*options*/) const override {
    auto header = std::make_shared<Header>();
    header->instances = std::get<const Instances*>(input);
    header->origin.shape = {header->instances->count(), header->instances->size(), 1};
    header->compressed = false;
    return header;
  }

  RowSource& decode(const ImageHeader& header, const Part& part,
                    Stopwatch& /*stopwatch*/) override {
    rows_.open(*static_cast<const Header&>(header).instances, part.frame, part.region);
    return rows_;
  }

 private:
  struct Header : ImageHeader {
    const Instances* instances = nullptr;
  };

  InstanceRows rows_;
};

}  // namespace headrace
