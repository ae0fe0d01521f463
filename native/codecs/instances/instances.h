// Instance masks in COCO's forms. They cover exactly the pixels that pycocotools gives them.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "core/image.h"

namespace headrace {

// From row `y` on, one more or one fewer of an instance's parts covers column `x`.
struct Crossing {
  int y;
  int x;
  int change;
};

// The functions that add an instance throw SampleFailure.
class Instances {
 public:
  explicit Instances(Size size);

  // Each polygon is x, y, x, y and so on. The instance is their union.
  void add_polygons(std::span<const std::span<const double>> polygons);
  // The lengths of the runs outside and inside in turn, down one column after the other.
  void add_runs(std::span<const int64_t> runs);
  void add_compressed(std::string_view text);

  Size size() const { return size_; }
  int count() const { return static_cast<int>(instances_.size()); }
  // Appends an instance's crossings in the columns from `left` to before `right`, in any order.
  void find_crossings(int instance, int left, int right, std::vector<Crossing>& found) const;

 private:
  struct Corner {  // on the finer grid
    int x;
    int y;
  };
  struct Instance {
    std::vector<std::vector<Corner>> polygons;
    std::vector<int64_t> runs;
  };

  void cross_edge(Corner from, Corner to, int left, int right, std::vector<Crossing>& found) const;

  Size size_;
  std::vector<Instance> instances_;
};

}  // namespace headrace
