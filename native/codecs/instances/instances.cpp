// Note [COCO's polygons]
// COCO defines a polygon's pixels on a grid that is 5 times as fine. Corners are rounded to it, and
// an edge is walked along its longer axis, with the other coordinate rounded at each point. Where
// that walk passes the middle of a column of pixels, the column changes between outside and inside.
// Only those places are computed here, so a corner far outside the image costs no time.
#include "codecs/instances/instances.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <string>
#include <tuple>
#include <utility>

#include "core/errors.h"

namespace headrace {
namespace {

constexpr int kFine = 5;
constexpr int kMiddle = 2;          // a pixel's middle lies between this fine point and the next
constexpr int kFarthest = 1 << 26;  // so that the distance of two fine points fits an int

// It rounds negative numbers towards zero, as the definition does.
// NOLINTNEXTLINE(bugprone-incorrect-roundings)
int rounded(double value) { return static_cast<int>(value + 0.5); }

// The first column or row whose middle lies beyond a fine point, or 0.
int first_after(int fine) { return divide_up(std::max(fine - kMiddle, 0), kFine); }

// A number takes 5 bits from each character, the lowest first. The sixth bit says that more follow,
// and the highest of all is the sign.
int64_t take_number(std::string_view& text) {
  constexpr int kMostBits = 60;
  int64_t number = 0;
  for (int shift = 0; shift < kMostBits && !text.empty(); shift += 5) {
    const int digit = text.front() - '0';
    if (digit < 0 || digit >= 64) break;
    text.remove_prefix(1);
    const bool is_last = digit < 32;
    number += (digit % 32 - (is_last && digit >= 16 ? 32 : 0)) * (int64_t{1} << shift);
    if (is_last) return number;
  }
  throw SampleFailure("its compressed run-length code is damaged");
}

void check_run(int64_t run, int64_t room, Size size) {
  if (run < 0) throw SampleFailure("its run-length code has a run of " + std::to_string(run));
  if (run > room) throw SampleFailure("its run-length code overflows an image " + size.text());
}

}  // namespace

Instances::Instances(Size size) : size_(size) {
  if (std::min(size.height, size.width) < 1 || std::max(size.height, size.width) > kFarthest) {
    throw SampleFailure("masks can't be " + size.text());
  }
}

void Instances::add_polygons(std::span<const std::span<const double>> polygons) {
  const auto fine = [](double value) {
    if (!(std::abs(value) <= kFarthest)) {
      throw SampleFailure("a polygon has a coordinate that is no number, or beyond 2^26");
    }
    return rounded(kFine * value);
  };
  Instance instance;
  for (const std::span<const double> numbers : polygons) {
    if (numbers.size() % 2 != 0) {
      throw SampleFailure("a polygon has " + std::to_string(numbers.size()) +
                          " numbers, which are not pairs of x and y");
    }
    std::vector<Corner>& corners = instance.polygons.emplace_back();
    for (size_t n = 0; n < numbers.size(); n += 2) {
      corners.push_back({fine(numbers[n]), fine(numbers[n + 1])});
    }
  }
  instances_.push_back(std::move(instance));
}

void Instances::add_runs(std::span<const int64_t> runs) {
  int64_t room = size_.area();
  for (const int64_t run : runs) {
    check_run(run, room, size_);
    room -= run;
  }
  if (room > 0) throw SampleFailure("its run-length code does not fill an image " + size_.text());
  instances_.push_back({{}, {runs.begin(), runs.end()}});
}

void Instances::add_compressed(std::string_view text) {
  std::vector<int64_t> runs;
  while (!text.empty()) {
    // From the fourth on, a run is given as its difference from the last of its kind.
    runs.push_back(take_number(text) + (runs.size() > 2 ? runs[runs.size() - 2] : 0));
    check_run(runs.back(), size_.area(), size_);
  }
  add_runs(runs);
}

void Instances::cross_edge(Corner from, Corner to, int left, int right,
                           std::vector<Crossing>& found) const {
  const bool is_flat = std::abs(to.x - from.x) >= std::abs(to.y - from.y);
  if (is_flat ? from.x > to.x : from.y > to.y) std::swap(from, to);
  const int width = to.x - from.x;
  const int height = to.y - from.y;
  const int end = std::min(first_after(std::max(from.x, to.x)), right);
  for (int x = std::max(first_after(std::min(from.x, to.x)), left); x < end; ++x) {
    const int before = kFine * x + kMiddle;
    int y = 0;
    if (is_flat) {
      const double slope = static_cast<double>(height) / width;
      y = rounded(from.y + slope * (before - from.x + (height < 0 ? 1 : 0)));
    } else {
      const double slope = static_cast<double>(width) / height;
      const auto is_short = [&](int step) {
        return (rounded(from.x + slope * step) <= before) == (width > 0);
      };
      const auto steps = std::views::iota(0, height + 1);
      y = from.y + static_cast<int>(std::ranges::partition_point(steps, is_short) - steps.begin()) -
          1;
    }
    found.push_back({std::min(first_after(y), size_.height), x, 0});
  }
}

void Instances::find_crossings(int instance, int left, int right,
                               std::vector<Crossing>& found) const {
  const auto& [polygons, runs] = instances_[instance];
  for (const std::vector<Corner>& corners : polygons) {
    const size_t first = found.size();
    for (size_t n = 0; n < corners.size(); ++n) {
      cross_edge(corners[n], corners[(n + 1) % corners.size()], left, right, found);
    }
    // A closed line crosses each column an even number of times, going in and out in turn.
    const auto own = std::span(found).subspan(first);
    std::ranges::sort(own, {}, [](const Crossing& one) { return int64_t{one.x} << 32 | one.y; });
    for (size_t n = 0; n < own.size(); ++n) own[n].change = n % 2 == 0 ? 1 : -1;
  }
  const int64_t height = size_.height;
  int64_t start = 0;
  for (size_t n = 0; n < runs.size(); start += runs[n++]) {
    if (n % 2 == 0) continue;
    const int64_t end = std::min(start + runs[n], right * height);
    for (int64_t x = std::max<int64_t>(start / height, left); x * height < end; ++x) {
      const auto row = [&](int64_t at) {
        return static_cast<int>(std::clamp<int64_t>(at - x * height, 0, height));
      };
      found.push_back({row(start), static_cast<int>(x), 1});
      found.push_back({row(end), static_cast<int>(x), -1});
    }
  }
}

}  // namespace headrace
