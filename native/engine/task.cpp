#include "engine/task.h"

#include <sys/resource.h>

#include <algorithm>
#include <utility>

namespace headrace {
namespace {

// How often this thread has gone to sleep, or nothing if the system doesn't say.
std::optional<long> sleeps_so_far() {
#ifdef RUSAGE_THREAD
  if (rusage usage{}; getrusage(RUSAGE_THREAD, &usage) == 0 && usage.ru_nvcsw > 0)
    return usage.ru_nvcsw;
#endif
  return std::nullopt;
}

void unpack(Task& task, Features& features) try {
  task.sample.image = task.sample_index->unpack(task.number, task.content.bytes, features);
  task.has_image = true;
} catch (const SampleFailure& failure) {
  task.fail(failure);
}

// Call this once the program has succeeded, as one that a codec declines is run again.
void note_geometry(const Task& task, const SamplePlan& plan, Batch::Slot& slot) {
  if (task.program == 0) slot.original_size = plan.image.header->origin.upright().shape.size;
  slot.bucket_crop.append(plan.bucket_crop);
}

Need run_program(Task& task, Batch::Slot& slot, Workspace& workspace, Stopwatch& stopwatch) {
  Batch& batch = *task.batch;
  const Recipe& recipe = batch.recipe();
  batch.backend().clear(task.slot);
  auto plan = workspace.plan(recipe.programs[task.program], task.sample, batch.key(task.position));
  if (!plan) return Need::decode;
  if (task.program == 0) slot.frames = plan->image.frames;
  std::optional<Scene> clip;
  if (task.clip && !task.clip->is_complete()) {
    batch.check_room(plan->image);
    task.clip->start(plan->image, batch.allocate());
    return Need::frames;
  }
  const Scene& image = task.clip ? clip.emplace(task.clip->finished(workspace)) : plan->image;
  batch.field_stacks().clear(task.slot);
  slot.result = finish_fields(*plan, [&](size_t number, const Scene& scene) {
    const Field& field = task.sample.fields[number];
    std::optional<FieldResult> made;
    if (field.joins_batch) {
      made = batch.field_stacks().write(field.name, task.slot, scene, workspace, stopwatch);
    }
    return made ? *made : workspace.render(scene, batch.allocate(), stopwatch);
  });
  if (task.program + 1 == recipe.programs.size()) {
    batch.write(task.slot, image, workspace, stopwatch);
    note_geometry(task, *plan, slot);
    return Need::nothing;
  }
  slot.result.image = workspace.render(image, batch.allocate(), stopwatch);
  note_geometry(task, *plan, slot);
  // The pixels that wait for a Map count towards the queues' budget.
  task.content = {slot.result.image.pixels, slot.result.image.memory};
  task.sample = {};
  task.clip.reset();
  task.long_video.clear();
  task.prepared = false;
  ++task.program;
  return Need::prepare;
}

}  // namespace

size_t Task::unread_field() const {
  const auto is_unread = [](const Field& field) { return !field.unread_path.empty(); };
  return std::ranges::find_if(sample.fields, is_unread) - sample.fields.begin();
}

Reading Task::start_reading(Storage& storage) {
  if (const size_t n = unread_field(); n < sample.fields.size()) {
    return {{sample.fields[n].unread_path, std::nullopt}, storage};
  }
  if (extras_read_ == 0) batch->slots()[slot].features.clear();
  const auto extra = sample_index->extra(number, extras_read_);
  Extent extent = extra ? extra->index->extent(extra->number) : sample_index->extent(number);
  may_be_repaired_ = extra || extent.cached || extent.identity != nullptr;
  identity_ = extent.cached ? nullptr : extent.identity;
  extent.leaves_long_video = !extra && batch->recipe().leaves_long_videos;
  return {std::move(extent), storage};
}

void Task::accept(Content read) {
  if (const size_t n = unread_field(); n < sample.fields.size()) {
    Field& field = sample.fields[n];
    bytes_read += read.bytes.size();
    field.pixels = read.bytes;
    field.owner = std::move(read.owner);
    field.unread_path.clear();
  } else if (const auto extra = sample_index->extra(number, extras_read_++)) {
    Features& features = batch->slots()[slot].features;
    add_value(features, std::get<Bytes>(extra->index->unpack(extra->number, read.bytes, features)));
  } else {
    bytes_read += read.bytes.size();
    content = std::move(read);
    long_video = content.is_signature ? sample_index->extent(number).path : "";
    is_read = true;
  }
}

void Task::read_from(const std::string& path) {
  FileList file{{""}, {}, {}, {}};
  file.add(0, path);
  sample_index = std::make_shared<FileIndex>(std::move(file));
  number = 0;
  is_read = has_image = false;
  content = {};
}

// Only Python can rebuild a copy in the cache, or tell a changed file from one bad sample in it.
void Task::fail(const SampleFailure& failure) {
  // No codec takes a field without bytes, so Python will try its file, and say what is wrong.
  if (unread_field() < sample.fields.size()) return accept({});
  is_read = true;
  if (may_be_repaired_) return leave_to_python();
  batch->slots()[slot].failure = failure.what();
}

void Task::leave_to_python() {
  need = Need::fetch;
  has_image = false;
  content = {};
}

bool Task::mapping_is_stale() const {
  if (content.mapping == nullptr) return false;
  if (content.mapping->damaged()) return true;
  return identity_ != nullptr && !identity_->matches(content.mapped_file->descriptor());
}

Clock::duration read(Task& task, Storage& storage, Stopwatch& stopwatch) {
  const std::optional<long> sleeps = sleeps_so_far();
  while (task.needs_reading()) {
    try {
      Reading reading = task.start_reading(storage);
      reading.finish();
      task.accept(reading.take());
    } catch (const SampleFailure& failure) {
      task.fail(failure);
    }
  }
  const auto excess = stopwatch.lap(Stage::read) - cached_read_time(task.bytes_read);
  if (excess <= Clock::duration::zero()) return {};
  if (!sleeps || sleeps_so_far() != sleeps) return excess;
  stopwatch.unbook(Stage::read, excess);
  return {};
}

void process(Task& task, Workspace& workspace, Stopwatch& stopwatch) {
  Batch::Slot& slot = task.batch->slots()[task.slot];
  const Recipe& recipe = task.batch->recipe();
  const bool is_mapped = task.content.mapping != nullptr;
  if (is_mapped) catch_bus_errors();  // another handler may have come while it was in a queue
  const auto is_sound = [&] { return task.need == Need::nothing && slot.failure.empty(); };
  if (is_sound() && !task.has_image) unpack(task, slot.features);
  if (!is_sound()) return;
  if (recipe.prepares != Prepares::never && !task.prepared) {
    task.need = Need::prepare;
    return;
  }
  if (recipe.programs.empty()) {
    slot.stored = task.sample.image;
    slot.owner = std::move(task.content.owner);
    return;
  }
  task.declined.clear();
  task.declined_field.reset();
  try {
    task.need = run_program(task, slot, workspace, stopwatch);
  } catch (const FieldDeclined& reason) {
    task.declined_field = reason.field;
    task.need = Need::decode;
  } catch (const Declined& reason) {
    task.declined = reason.what();
    task.need = Need::decode;
  } catch (const SampleFailure& failure) {
    slot.failure = failure.what();
  }
  // Mapped bytes vanish if their file shrinks, so Python must get a copy.
  if (is_mapped && (task.need != Need::nothing || task.mapping_is_stale())) {
    slot.failure.clear();
    task.leave_to_python();
  }
}

}  // namespace headrace
