#include "backends/workspace.h"

#include <algorithm>
#include <stdexcept>

#include "core/errors.h"

namespace headrace {
namespace {

constexpr int64_t kLargePixels = 4'000'000;
constexpr int kPatience = 8;  // small images before a large scratch is given up

}  // namespace

std::optional<SamplePlan> Workspace::plan(const Program& program, const Sample& sample,
                                          const SampleKey& key) {
  std::optional<SamplePlan> plan = plan_sample(codecs_, program, sample, key);
  if (!plan) return plan;
  // Each channel of floats takes about as much scratch as a whole 8-bit pixel.
  const Scene& image = plan->image;
  const int64_t pixels = image.most_pixels * (image.header->origin.as_floats ? image.channels : 1);
  much_smaller_ = pixels < most_pixels_ / 4 ? much_smaller_ + 1 : 0;
  if (much_smaller_ >= kPatience) trim();
  most_pixels_ = std::max(most_pixels_, pixels);
  return plan;
}

Scene Workspace::plan_copy(const Pixels& pixels, const OutputFormat& format) {
  Program unchanged;
  unchanged.channels = 0;
  unchanged.views = {{{}, format}};
  std::optional<SamplePlan> plan = plan_sample(codecs_, unchanged, {Decoded{pixels}, {}}, {});
  if (!plan) throw std::logic_error("no codec takes raw pixels");
  plan->image.pictures.front().format = &format;
  return std::move(plan->image);
}

void Workspace::render(const Scene& scene, const Destination& out, Stopwatch& stopwatch) {
  if (!scene.views) return render_pictures(scene, out, stopwatch);
  for (size_t view = 0; view < scene.views->size(); ++view) {
    render_pictures((*scene.views)[view], {out.stacks, out.memory, out.sample, view}, stopwatch);
  }
}

void Workspace::render_pictures(const Scene& scene, const Destination& out, Stopwatch& stopwatch) {
  const bool as_floats = scene.header->origin.as_floats;
  std::unique_ptr<Renderer>& renderer = as_floats ? float_renderer_ : renderer_;
  if (!renderer) renderer = as_floats ? set_.make_float_renderer() : set_.make_renderer();
  renderer->render(scene, *codecs_[scene.header->codec], out, stopwatch);
}

FieldResult Workspace::render(const Scene& scene, const Allocate& allocate, Stopwatch& stopwatch) {
  const Stacks stacks(scene, 1);
  const std::shared_ptr<Memory> memory = allocate(stacks.bytes());
  render(scene, {stacks, memory->data()}, stopwatch);
  return {scene.pictures.front().shape, memory, memory->bytes().first(stacks.bytes()), {}, {}};
}

SampleResult finish_fields(SamplePlan& plan,
                           const std::function<FieldResult(size_t, const Scene&)>& render) {
  SampleResult result{plan.image.header->origin, {}, {}};
  result.image.shape = plan.image.pictures.front().shape;
  for (auto& field : plan.fields) {
    std::optional<FieldResult>& made = result.fields.emplace_back();
    try {
      if (const auto* scene = std::get_if<Scene>(&field))
        made = render(result.fields.size() - 1, *scene);
    } catch (const Declined&) {
      throw FieldDeclined(result.fields.size() - 1);
    }
    if (auto* coordinates = std::get_if<FieldResult>(&field)) made = std::move(*coordinates);
  }
  return result;
}

const char* Workspace::pack(const Scene& scene, bool must, cuda::PackedBatch& batch, size_t slot,
                            Stopwatch& stopwatch) {
  if (!packer_) packer_ = set_.make_packer();
  return packer_->pack(scene, *codecs_[scene.header->codec], must, batch, slot, stopwatch);
}

void Workspace::trim() {
  much_smaller_ = 0;
  if (most_pixels_ < kLargePixels) return;
  codecs_ = set_.make_codecs();
  renderer_.reset();
  float_renderer_.reset();
  packer_.reset();
  most_pixels_ = 0;
}

}  // namespace headrace
