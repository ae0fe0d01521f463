#include "backends/scene.h"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "core/errors.h"
#include "plan/annotations.h"
#include "plan/planner.h"

namespace headrace {
namespace {

const DecodeOptions kMaskOptions = {
    .exif = false, .background = {}, .deep_levels = {}, .is_mask = true};

const OutputFormat& mask_format(const Origin& mask) {
  static const OutputFormat kBytes;
  static const OutputFormat kFloats = {Dtype::float32, false, {}, {}, {0}, {1}};
  return mask.as_floats ? kFloats : kBytes;
}

// A mask or a further image that has frames gets those of the image.
void pick_frames(const Scene& image, Scene& field) {
  const int own = field.header->origin.shape.frames;
  const int all = image.header->origin.shape.frames;
  if (image.frames.empty() || own == 0) return;
  if (own != all) {
    throw SampleFailure("it has " + std::to_string(own) + " frames, but the video has " +
                        std::to_string(all));
  }
  field.frames = image.frames;
}

void add_picture(Scene& scene, PassBuilder& passes, const OutputFormat& format,
                 int64_t max_pixels) {
  if (scene.header->origin.as_floats == format.mean.empty()) {
    throw std::logic_error("the pixels are not of the type that the program takes");
  }
  const Shape stored = scene.header->origin.shape;
  const int frames = scene.frames.empty() ? stored.frames : static_cast<int>(scene.frames.size());
  const Shape shape{frames, passes.size(), passes.channels()};
  scene.pictures.push_back({std::move(passes).finish(max_pixels, scene.reduction), shape, &format});
  // As in Pillow, a conversion drops the alpha channel.
  const bool converts = stored.channels != scene.pictures.back().geometry.channels;
  scene.channels = stored.channels - (converts && stored.channels % 2 == 0 ? 1 : 0);
  check_count("Normalize", format.scale.size() + format.mean.size(), "means", shape.channels);
  scene.most_pixels = std::max(scene.most_pixels, stored.size.area());
  for (const Pass& pass : scene.pictures.back().geometry.passes) {
    scene.most_pixels = std::max(scene.most_pixels, pass.size().area());
  }
}

FieldResult moved(const Coordinates& coordinates) {
  FieldResult result;
  result.mirrored = coordinates.mirrored;
  const auto add = [&](Point point) {
    result.numbers.insert(result.numbers.end(),
                          {static_cast<float>(point.x), static_cast<float>(point.y)});
  };
  for (const auto& [low, high, number] : coordinates.boxes) {
    add(low);
    add(high);
    result.kept.push_back(number);
  }
  for (int64_t number = 0; const auto& [at, has_left] : coordinates.keypoints) {
    add(at);
    if (!has_left) result.kept.push_back(number);
    ++number;
  }
  return result;
}

// A stack with a mask for each box loses those whose boxes were dropped, before any is rendered.
void drop_instances(std::span<const Field> fields, SamplePlan& plan) {
  const auto boxes = std::ranges::find(fields, FieldKind::boxes, &Field::kind);
  if (boxes == fields.end() || plan.image.header->origin.shape.frames > 0) return;
  const auto* left = std::get_if<FieldResult>(&plan.fields[boxes - fields.begin()]);
  for (size_t n = 0; left != nullptr && n < fields.size(); ++n) {
    auto* scene = fields[n].is_stack ? std::get_if<Scene>(&plan.fields[n]) : nullptr;
    if (scene == nullptr) continue;
    int& count = scene->pictures.front().shape.frames;
    if (count == 0 || count != std::ssize(boxes->numbers) / 4) continue;
    count = static_cast<int>(left->kept.size());
    scene->frames.assign(left->kept.begin(), left->kept.end());
    if (count == 0) plan.fields[n] = {};
  }
}

template <class Work>
void naming(const Field& field, const Work& work) try {
  work();
} catch (const SampleFailure& failure) {
  throw SampleFailure("its " + field.name + ": " + failure.what());
}

// Returns null for coordinates. Python has the last word on a field's file, and names it in errors.
std::shared_ptr<ImageHeader> read_field_header(const Codecs& codecs, const Field& field,
                                               size_t number, const Program& program) try {
  if (field.kind == FieldKind::keypoints || field.kind == FieldKind::boxes) return nullptr;
  const bool is_mask = field.kind == FieldKind::mask;
  auto header = read_header(codecs, field.pixels, is_mask ? kMaskOptions : program.decoding);
  const bool is_file = std::holds_alternative<Bytes>(field.pixels);
  if (!header || (is_file && header->origin.shape.size.area() > program.max_pixels))
    throw FieldDeclined(number);
  return header;
} catch (const Declined&) {
  throw FieldDeclined(number);
}

// Returns the planner's number for the field. One that has pixels gets a scene in `planned`.
size_t add_field(const Field& field, const std::shared_ptr<ImageHeader>& header,
                 const Origin& drawn_on, Planner& planner, PlannedField& planned) {
  const Size size = drawn_on.shape.size;
  if (field.kind == FieldKind::keypoints) {
    return planner.add_coordinates(drawn_on, {{}, read_keypoints(field, size)});
  }
  if (field.kind == FieldKind::boxes) {
    return planner.add_coordinates(drawn_on, {read_boxes(field, size), {}});
  }
  header->origin.orientation = drawn_on.orientation;
  planned.emplace<Scene>().header = header;
  return field.kind == FieldKind::mask ? planner.add_mask(header->origin, field.name)
                                       : planner.add_image(header->origin);
}

// Returns the planner's number for each field that follows the image.
std::vector<std::optional<size_t>> add_fields(const Codecs& codecs, const Program& program,
                                              std::span<const Field> fields, Planner& planner,
                                              SamplePlan& plan) {
  const Origin& origin = plan.image.header->origin;
  std::vector<std::shared_ptr<ImageHeader>> headers;
  std::vector<Origin> owns;
  for (const Field& field : fields) {
    headers.push_back(read_field_header(codecs, field, headers.size(), program));
    owns.push_back(headers.back() ? headers.back()->origin : Origin{});
  }
  const std::optional<Origin> usual = annotated_image(origin, program.annotations, fields, owns);
  std::vector<std::optional<size_t>> numbers(fields.size());
  plan.fields.resize(fields.size());
  for (size_t n = 0; n < fields.size(); ++n) {
    const Field& field = fields[n];
    if (field.only_if_rotated && origin.orientation == 1) continue;
    naming(field, [&] {
      const Origin drawn_on = annotated_image(origin, usual, field, owns[n]);
      numbers[n] = add_field(field, headers[n], drawn_on, planner, plan.fields[n]);
    });
  }
  return numbers;
}

// All views are made from one decoding, so the one that needs the most detail decides.
int shared_reduction(const Program& program, const ImageHeader& header, const SampleKey& key) {
  int reduction = header.most_reduction;
  for (size_t n = 0; n < program.views.size() && reduction > 1; ++n) {
    Planner planner(program, header.origin, key);
    planner.run(program.views[n].steps);
    reduction = planner.image().largest_reduction(reduction);
  }
  return reduction;
}

}  // namespace

std::optional<SamplePlan> plan_sample(const Codecs& codecs, const Program& program,
                                      const Sample& sample, const SampleKey& key) {
  SamplePlan plan;
  plan.image.header = read_header(codecs, sample.image, program.decoding);
  if (!plan.image.header) return std::nullopt;
  const Origin& origin = plan.image.header->origin;
  check_pixel_limit("the image is", origin.shape.size, program.max_pixels);
  const bool is_shared = program.views.size() > 1;
  if (is_shared) plan.image.reduction = shared_reduction(program, *plan.image.header, key);
  plan.image.pictures.reserve(program.views.size());
  for (const View& view : program.views) {
    Planner planner(program, origin, key, plan.image.header->timeline);
    // Python gives no fields to a program that has several views.
    const auto numbers = add_fields(codecs, program, sample.fields, planner, plan);
    planner.run(view.steps);
    if (!is_shared) {  // only now, since a crop may depend on the boxes
      plan.image.reduction = planner.image().largest_reduction(plan.image.header->most_reduction);
    }
    if (plan.image.pictures.empty()) plan.bucket_crop = planner.bucket_crop();
    plan.image.frames = planner.frames();  // the same for all views
    add_picture(plan.image, planner.image(), view.output, program.max_pixels);
    for (size_t n = 0; n < numbers.size(); ++n) {
      const Field& field = sample.fields[n];
      const std::optional<size_t> number = numbers[n];
      if (!number) continue;
      if (auto* scene = std::get_if<Scene>(&plan.fields[n])) {
        const bool is_mask = field.kind == FieldKind::mask;
        naming(field, [&] {
          pick_frames(plan.image, *scene);
          add_picture(*scene, planner.raster(*number),
                      is_mask ? mask_format(scene->header->origin) : program.further_images,
                      program.max_pixels);
        });
      } else {
        plan.fields[n] = moved(planner.coordinates(*number));
      }
    }
  }
  drop_instances(sample.fields, plan);
  return plan;
}

}  // namespace headrace
