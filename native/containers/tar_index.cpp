#include "containers/tar_index.h"

#include <algorithm>
#include <charconv>

#include "containers/crc32c.h"
#include "core/errors.h"

namespace headrace {
namespace {

constexpr size_t kMostNamed = 8;  // of a sample's members, in a message
constexpr const char* kBlanks = " \t\r\n";

// A blank member counts as a missing one.
Values to_integer(const std::string& text, const WantedMember& wanted) {
  const size_t first = std::min(text.find_first_not_of(kBlanks), text.size());
  if (first == text.size()) {
    if (wanted.optional) return {};
    throw SampleFailure("its member ." + wanted.extension +
                        " is empty: give it a Field(default=...)");
  }
  int64_t number = 0;
  const auto [end, error] = std::from_chars(&text[first], text.data() + text.size(), number);
  if (error != std::errc{} || text.find_first_not_of(kBlanks, end - text.data()) < text.size()) {
    throw SampleFailure("its member ." + wanted.extension +
                        " is no whole number that fits int64: give it a Field with classes=True "
                        "for names, or with another dtype, such as float or str");
  }
  return std::vector{number};
}

// The member that would be the missing one, were it not for a dot in the sample's name.
const Member* with_dotted_name(std::span<const Member> members,
                               std::span<const std::string> extensions) {
  // Beside a member like "1.cls", one like "1.mask.png" is no image under a longer name.
  const bool all_dotted = std::ranges::all_of(members, [](const Member& member) {
    return member.extension.find('.') != std::string::npos;
  });
  for (const std::string& extension : all_dotted ? extensions : extensions.first(1)) {
    for (const Member& member : members) {
      if (member.extension.ends_with("." + extension)) return &member;
    }
  }
  return nullptr;
}

}  // namespace

std::vector<Member> members_of(Bytes sample) {
  TarReader reader([&](Range range) { return sample.subspan(range.offset, range.size); },
                   sample.size());
  std::vector<Member> members;
  while (std::optional<Member> member = reader.next()) {
    if (!members.empty() && member->key != members.front().key) {
      throw SampleFailure("the file has changed since it was indexed");
    }
    members.push_back(std::move(*member));
  }
  std::ranges::sort(members, {}, &Member::extension);
  if (const auto twice = std::ranges::adjacent_find(members, {}, &Member::extension);
      twice != members.end()) {
    throw SampleFailure("it has two members ." + twice->extension);
  }
  return members;
}

void TarIndex::fail_as_missing(size_t number, std::span<const std::string> extensions,
                               std::span<const Member> members, const std::string& remedy) const {
  std::string message = "it has no member ." + extensions.front() + ", only";
  for (const Member& member : members.first(std::min(members.size(), kMostNamed))) {
    message += " ." + member.extension;
  }
  if (members.size() > kMostNamed) message += " and more";
  if (const Member* dotted = with_dotted_name(members, extensions)) {
    throw SampleFailure(message + ": a key ends at the first dot, so if '" + dotted->key + "." +
                        dotted->extension +
                        "' is that member, rename it to have no dot in its key");
  }
  if (std::ranges::binary_search(scattered_, number)) {
    throw SampleFailure(message +
                        ": its key comes again elsewhere, but a sample's members must lie side by "
                        "side, as with tar --sort=name");
  }
  throw SampleFailure(message + remedy);
}

Input TarIndex::unpack(size_t number, Bytes bytes, Features& features) const {
  if (bytes.empty()) {
    throw SampleFailure(
        "it is lost, as two earlier samples of its shard were written under one key");
  }
  if (size() > 0 && container_of(number).cached && masked_crc(bytes) != crcs_.at(number)) {
    throw SampleFailure("its unpacked copy in the cache is damaged");
  }
  const std::vector<Member> members = members_of(bytes);
  const auto find = [&](const std::string& extension) -> std::optional<Bytes> {
    const auto found = std::ranges::find(members, extension, &Member::extension);
    if (found == members.end()) return std::nullopt;
    return bytes.subspan(found->data.offset, found->data.size);
  };
  std::optional<Bytes> image;
  size_t tried = 0;
  while (!image && tried < images_.size()) image = find(images_[tried++]);
  if (!image) fail_as_missing(number, images_, members, "");
  for (const Member& member : members) {
    if (known_.empty() || member.extension == images_[tried - 1]) continue;
    if (std::ranges::find(known_, member.extension) == known_.end()) {
      throw SampleFailure("its member ." + member.extension +
                          " is in none of the samples that were seen on opening: name the members "
                          "to read with fields=, and this one with a Field(default=...) if it is "
                          "wanted");
    }
  }
  features.assign(fields_.size(), {});
  for (size_t n = 0; n < fields_.size(); ++n) {
    const WantedMember& wanted = fields_[n];
    if (wanted.extension == kKeyMember) {
      features[n] = std::vector{members.front().key};
    } else if (const auto data = find(wanted.extension)) {
      std::vector<std::string> text(1);
      text[0].assign(data->begin(), data->end());
      features[n] = wanted.is_integer ? to_integer(text[0], wanted) : Values(std::move(text));
    } else if (!wanted.optional) {
      fail_as_missing(number, {&wanted.extension, 1}, members, ": give it a Field(default=...)");
    }
  }
  return *image;
}

}  // namespace headrace
