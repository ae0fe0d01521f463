// The sizes of a source's images, for Buckets, and what tells whether cached ones still hold.
#include <fcntl.h>

#include <stdexcept>

#include "bindings/bindings.h"
#include "codecs/image_size.h"

namespace headrace::bindings {
namespace {

constexpr size_t kBlockBytes = 4096;

std::optional<Origin> size_of(const Input& image) {
  const auto* decoded = std::get_if<Decoded>(&image);
  if (decoded == nullptr) return read_image_size(std::get<Bytes>(image));
  return Origin{decoded->pixels.shape, decoded->orientation};
}

bool is_own_file(const Extent& extent) { return !extent.memory && !extent.range; }

std::optional<Origin> size_of_file(const std::string& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) fail_to_read(errno);
  const File file(descriptor);
  std::vector<uint8_t> block;
  uint64_t start = 0;
  const auto read = [&](uint64_t offset, size_t count) {
    if (offset < start || offset + count > start + block.size()) {
      block.resize(std::max(count, kBlockBytes));
      block.resize(read_at(descriptor, block, start = offset));
    }
    const Bytes rest = Bytes(block).subspan(offset - start);
    return rest.first(std::min(count, rest.size()));
  };
  return read_image_size(read, file_size(descriptor));
}

// A record is read whole, since its container's parser finds and checks the image.
std::optional<Origin> size_of_sample(const SampleIndex& index, size_t number,
                                     Storage& storage) try {
  Extent extent = index.extent(number);
  if (is_own_file(extent)) return size_of_file(extent.path);
  if (extent.cached) return std::nullopt;  // only Python can make sure of the copy
  Content content;
  if (extent.memory) {
    content = {*extent.memory, std::move(extent.owner)};
  } else {
    Reading reading(std::move(extent), storage);
    reading.finish();
    content = reading.take();
  }
  Features features;
  return size_of(index.unpack(number, content.bytes, features));
} catch (const SampleFailure&) {
  return std::nullopt;
}

// The upright (height, width), or with `exif` off the stored one. Zeros leave it to Python.
std::array<int, 2> sides(const std::optional<Origin>& origin, bool exif) {
  if (!origin) return {};
  const Size size = (exif ? origin->upright() : *origin).shape.size;
  return {size.height, size.width};
}

void check_numbers(const IndexHandle& self, const Indices& numbers) {
  for (const size_t number : to_span(numbers)) {
    if (number >= self.sample_index->size()) throw std::out_of_range("no such sample");
  }
}

auto image_sizes(const IndexHandle& self, const Indices& numbers, bool exif) {
  check_numbers(self, numbers);
  std::vector<int32_t> sizes;
  {
    const WithoutGil without_gil;
    Storage storage;
    for (const int64_t number : to_span(numbers)) {
      const auto [height, width] = sides(size_of_sample(*self.sample_index, number, storage), exif);
      sizes.insert(sizes.end(), {height, width});
    }
  }
  return to_array(sizes);
}

// As text, where each sample lies, and its stamp if it is a file of its own. There is none if a
// sample lies in memory, which nothing identifies.
std::optional<nb::bytes> file_stamps(const IndexHandle& self, const Indices& numbers) {
  check_numbers(self, numbers);
  std::string text;
  {
    const WithoutGil without_gil;
    for (const int64_t number : to_span(numbers)) {
      const Extent extent = self.sample_index->extent(number);
      if (extent.memory) return std::nullopt;
      text += extent.path + '\0';
      // A copy's ranges may be unknown until it has been made.
      if (extent.range && !extent.cached) text += std::to_string(extent.range->offset) + ' ';
      struct stat status{};
      if (extent.range || stat(extent.path.c_str(), &status) != 0) continue;
      for (const int64_t part :
           {status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec, status.st_ctim.tv_sec,
            status.st_ctim.tv_nsec, static_cast<int64_t>(status.st_ino)}) {
        text += std::to_string(part) + ' ';
      }
    }
  }
  return to_bytes(text);
}

}  // namespace

void bind_image_sizes(nb::module_& module) {
  module.def("image_sizes", image_sizes);
  module.def("file_stamps", file_stamps);
  module.def("image_size", [](const InputArray& file, bool exif) {
    return sides(read_image_size(as_bytes(file)), exif);
  });
  module.def("stored_image_size", [](const StoredSample& sample, bool exif) {
    return sides(size_of(sample.image), exif);
  });
}

}  // namespace headrace::bindings
