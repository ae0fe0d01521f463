// What Python's threads need to make a clip of a compressed video.
#include "bindings/bindings.h"
#include "containers/frame_order.h"
#include "containers/packet_headers.h"

namespace headrace::bindings {
namespace {

template <class T>
using Numbers = nb::ndarray<const T, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

// The bytes of one of PyAV's packets or planes. An ndarray would take several times as long.
class Buffer {
 public:
  explicit Buffer(nb::handle owner) {
    if (PyObject_GetBuffer(owner.ptr(), &view_, PyBUF_SIMPLE) != 0) throw nb::python_error();
  }
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer() { PyBuffer_Release(&view_); }

  Bytes bytes() const {
    return {static_cast<const uint8_t*>(view_.buf), static_cast<size_t>(view_.len)};
  }

 private:
  Py_buffer view_{};
};

// The path of a long video as bytes, a memoryview of a shorter one, or None for any other image.
nb::any video_of(const TaskHandle& self) {
  const Task& task = self.task;
  const auto* file = std::get_if<Bytes>(&task.sample.image);
  if (file == nullptr || video_container(*file).empty()) return nb::borrow<nb::any>(nb::none());
  if (!task.long_video.empty()) return nb::borrow<nb::any>(to_bytes(task.long_video));
  return stored_image(task.sample.image, task.content.owner, BytesAs::view);
}

void set_video(TaskHandle& self, std::pair<int, int> size, int orientation,
               const Numbers<double>& times, const Numbers<int>& keyframes) {
  if (times.size() < 2 || size.first < 1 || size.second < 1) {
    throw std::invalid_argument("the video has no pixels");
  }
  self.task.clip = std::make_shared<VideoClip>(
      CompressedVideo{{size.first, size.second},
                      orientation,
                      {{times.data(), times.data() + times.size()},
                       {keyframes.data(), keyframes.data() + keyframes.size()}},
                      {}});
  self.task.sample.image = self.task.clip->input();
}

VideoClip& clip_of(const TaskHandle& self) {
  if (!self.task.clip) throw std::invalid_argument("the task has no video");
  return *self.task.clip;
}

void add_frame(TaskHandle& self, const std::array<nb::object, 3>& planes,
               std::array<size_t, 3> strides, int bits, std::pair<int, int> subsampling,
               std::pair<double, double> matrix, bool is_full_range) {
  const std::array<Buffer, 3> buffers{Buffer(planes[0]), Buffer(planes[1]), Buffer(planes[2])};
  const YuvFrame frame{{buffers[0].bytes(), buffers[1].bytes(), buffers[2].bytes()},
                       strides,
                       bits,
                       {subsampling.first, subsampling.second},
                       {matrix.first, matrix.second},
                       is_full_range};
  const WithoutGil without_gil;
  Stopwatch stopwatch;
  clip_of(self).add(frame, thread_workspace(self.instruction_set), stopwatch);
  self.add_times(stopwatch);
}

auto mp4_packets(const nb::bytes& stts, const std::optional<nb::bytes>& ctts, const nb::bytes& stss,
                 size_t count) {
  const auto delays = ctts ? std::optional(to_span(*ctts)) : std::nullopt;
  const auto found = read_mp4_packets(to_span(stts), delays, to_span(stss), count);
  return found
             ? std::optional(std::tuple(to_bytes(found->times), to_bytes(found->keys),
                                        found->last_decoding_time, found->earliest, found->latest))
             : std::nullopt;
}

auto frame_order(const Indices& times, const Indices& keys, const std::vector<int64_t>& hidden) {
  const auto found = order_frames(to_span(times), to_span(keys), hidden);
  return found ? std::optional(
                     std::tuple(to_bytes(found->packets), to_bytes(found->starts), found->early))
               : std::nullopt;
}

// The frames of all slots, end to end.
auto frame_indices(const BatchHandle& self) {
  std::vector<int64_t> numbers;
  for (const Batch::Slot& slot : self.batch->slots()) {
    numbers.insert(numbers.end(), slot.frames.begin(), slot.frames.end());
  }
  return to_array(numbers);
}

}  // namespace

void bind_videos(nb::module_& module) {
  module.attr("LONG_VIDEO_BYTES") = kLongVideo;
  module.attr("VIDEO_SIGNATURE_BYTES") = kVideoSignatureBytes;
  module.def("video_container",
             [](const nb::bytes& head) { return video_container(to_span(head)); });
  nb::class_<PacketHeaders>(module, "PacketHeaders")
      .def("__init__",
           [](PacketHeaders* self, std::string_view codec, const nb::bytes& configuration) {
             new (self) PacketHeaders(codec, to_span(configuration));
           })
      .def("is_disposable",
           [](const PacketHeaders& self, nb::handle packet) {
             return self.is_disposable(Buffer(packet).bytes());
           })
      .def("is_doubtful_start",
           [](const PacketHeaders& self, nb::handle packet) {
             return self.is_doubtful_start(Buffer(packet).bytes());
           })
      .def("has_hole", [](const PacketHeaders& self, nb::handle packet) {
        return self.has_hole(Buffer(packet).bytes());
      });
  module.def("mp4_packets", mp4_packets, "stts"_a, "ctts"_a.none(), "stss"_a, "count"_a);
  module.def("frame_order", frame_order);
  module.def("video_of", video_of);
  module.def("set_video", set_video);
  module.def("add_frame", add_frame);
  module.def("picked_frames", [](const TaskHandle& self) {
    return self.task.batch->slots()[self.task.slot].frames;
  });
  module.def("frame_indices", frame_indices);
}

}  // namespace headrace::bindings
