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
    std::ranges::sort(crossings_, std::ranges::greater{}, &Crossing::y);
    covers_.assign(region.width, 0);
    pixels_.assign(region.width + kRowSlack, 0);
  }

  // A row differs from the one above only at its crossings.
  Row row(int y) override {
    for (; !crossings_.empty() && crossings_.back().y <= region_.top + y; crossings_.pop_back()) {
      const int x = crossings_.back().x - region_.left;
      covers_[x] += crossings_.back().change;
      pixels_[x] = covers_[x] > 0 ? 1 : 0;
    }
    return {pixels_.data()};
  }

 private:
  Rect region_;
  std::vector<Crossing> crossings_;  // those still to come, the topmost last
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
