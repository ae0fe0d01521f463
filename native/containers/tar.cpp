#include "containers/tar.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <map>
#include <numeric>
#include <string_view>
#include <unordered_map>

#include "containers/crc32c.h"
#include "core/errors.h"
#include "io/file.h"

namespace headrace {
namespace {

constexpr uint64_t kBlock = 512;
constexpr uint64_t kLargestExtension = 1 << 20;  // a long name, or PAX records
constexpr uint64_t kLargestSample = uint64_t{4} << 30;

// The positions of a tar header's fields.
constexpr Range kName{0, 100};
constexpr Range kSize{124, 12};
constexpr Range kChecksum{148, 8};
constexpr size_t kType = 156;
constexpr Range kMagic{257, 6};
constexpr Range kPrefix{345, 155};

std::string_view as_text(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

std::string_view up_to_null(std::string_view text) { return text.substr(0, text.find('\0')); }

std::string_view text_of(Bytes header, Range field) {
  return up_to_null(as_text(header.subspan(field.offset, field.size)));
}

std::optional<uint64_t> to_number(std::string_view text, int base) {
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  text = text.substr(0, text.find(' '));
  uint64_t number = 0;
  const char* last = std::to_address(text.end());
  const auto [end, error] = std::from_chars(std::to_address(text.begin()), last, number, base);
  return text.empty() || (error == std::errc{} && end == last) ? std::optional(number)
                                                               : std::nullopt;
}

// Octal, or from 8 GiB on, big-endian after a first byte of 128.
std::optional<uint64_t> size_of(Bytes header) {
  if (header[kSize.offset] != 0x80) return to_number(text_of(header, kSize), 8);
  const Bytes digits = header.subspan(kSize.offset, kSize.size).last(8);
  return std::accumulate(digits.begin(), digits.end(), uint64_t{0},
                         [](uint64_t sum, uint8_t digit) { return sum << 8 | digit; });
}

// The checksum is the sum of all header bytes, with its own field counted as spaces.
bool has_right_checksum(Bytes header) {
  const auto sum = [](Bytes bytes) { return std::accumulate(bytes.begin(), bytes.end(), 0U); };
  return to_number(text_of(header, kChecksum), 8) ==
         sum(header) - sum(header.subspan(kChecksum.offset, kChecksum.size)) + ' ' * kChecksum.size;
}

// Each PAX record is "<its length> <key>=<value>\n". Returns false for a malformed or sparse one.
bool read_pax(std::string_view records, std::string& name, std::optional<uint64_t>& size) {
  while (!up_to_null(records).empty()) {
    const uint64_t length = to_number(records, 10).value_or(0);
    const size_t space = records.find(' ');
    if (length > records.size() || length < 3 || space > length - 3) return false;
    const std::string_view record = records.substr(space + 1, length - space - 2);
    if (record.starts_with("path=")) name = record.substr(5);
    if (record.starts_with("size=")) size = to_number(record.substr(5), 10);
    if (record.starts_with("GNU.sparse.")) return false;
    records.remove_prefix(length);
  }
  return true;
}

// Matches names like README.md. Case matters: "notice.txt" may be the caption of "notice.jpg".
bool is_document(std::string_view stem, std::string_view extension) {
  constexpr std::array<std::string_view, 10> kStems{"README",    "Readme",  "readme", "LICENSE",
                                                    "LICENCE",   "COPYING", "NOTICE", "AUTHORS",
                                                    "CHANGELOG", "CITATION"};
  constexpr std::array<std::string_view, 7> kExtensions{"md",  "txt", "rst", "html",
                                                        "pdf", "cff", "bib"};
  return std::ranges::count(kStems, stem) > 0 && std::ranges::count(kExtensions, extension) > 0;
}

std::optional<Member> to_member(const std::string& name, Range data) {
  const size_t base = name.rfind('/') + 1;
  const size_t dot = name.find('.', base);
  const std::string_view top = std::string_view(name).substr(0, name.find('/'));
  const bool is_metadata = top.starts_with("__") && top.ends_with("__");
  if (dot == base || dot == std::string::npos || is_metadata) return std::nullopt;
  std::string extension = name.substr(dot + 1);
  for (char& letter : extension) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  if (is_document(std::string_view(name).substr(base, dot - base), extension)) return std::nullopt;
  return Member{name.substr(0, dot), std::move(extension), data};
}

std::string name_of(Bytes header) {
  const bool has_prefix = text_of(header, kMagic) == "ustar" && header[kPrefix.offset] != 0;
  const std::string folder = has_prefix ? std::string(text_of(header, kPrefix)) + "/" : "";
  return folder + std::string(text_of(header, kName));
}

// Flags the samples whose key comes again elsewhere. If all samples have the same members, a
// repeated key is another whole sample, so nothing is flagged.
void find_scattered(TarListing& index) {
  if (index.layouts.size() < 2) return;
  std::unordered_map<std::string_view, size_t> runs;
  for (const TarSample& sample : index.samples) ++runs[sample.key];
  for (TarSample& sample : index.samples) {
    sample.scattered = runs[sample.key] > 1;
    if (sample.scattered) ++index.layouts[sample.layout].scattered;
  }
}

}  // namespace

size_t count_repeats(std::vector<std::string>& extensions) {
  std::ranges::sort(extensions);
  size_t most = 0;
  for (size_t n = 1, run = 0; n < extensions.size(); ++n) {
    run = extensions[n] == extensions[n - 1] ? run + 1 : 0;
    most = std::max(most, run);
  }
  extensions.erase(std::ranges::unique(extensions).begin(), extensions.end());
  return most;
}

void check_sample_size(const std::string& key, uint64_t size) {
  if (size > kLargestSample) {
    throw SampleFailure("its sample '" + key + "' is over the limit of 4 GiB");
  }
}

void fail_as_cut_off(const std::string* last_key) {
  throw SampleFailure(last_key == nullptr ? "it is empty or cut off"
                                          : "it is cut off after the key '" + *last_key + "'");
}

void TarReader::grow(uint64_t size, bool is_whole) {
  size_ = size;
  is_whole_ = is_whole;
  if (is_whole && offset_ > size) {
    throw SampleFailure("it is cut off within its member '" + last_name_ + "'");
  }
}

std::optional<Member> TarReader::next() {
  while (const std::optional<Entry> entry = next_entry()) {
    if (entry->type == 'L' || entry->type == 'x') {
      if (entry->data.size > kLargestExtension) fail("a name or its attributes are over 1 MiB");
      if (offset_ > size_) {  // its text has not arrived yet
        offset_ = entry->data.offset - kBlock;
        break;
      }
      const std::string_view text = as_text(read_(entry->data));
      if (entry->type == 'L') {
        long_name_ = up_to_null(text);
      } else if (!read_pax(text, long_name_, long_size_)) {
        fail("the next member's attributes are damaged, or it is sparse");
      }
    } else if (entry->type != 'K' && entry->type != 'g') {
      long_name_.clear();
      long_size_.reset();
      last_name_ = entry->name;
      std::optional<Member> member = to_member(entry->name, entry->data);
      if (!member || entry->type == '5') continue;  // a folder
      if (entry->type == '0' || entry->type == '\0' || entry->type == '7') return member;
      throw SampleFailure("its member '" + entry->name +
                          "' is a link, or no plain file: pack it with tar -h --hard-dereference");
    }
  }
  return std::nullopt;
}

// Continues after an end-of-archive mark, so that tar files joined with cat can be read.
std::optional<TarReader::Entry> TarReader::next_entry() {
  for (; offset_ < size_; offset_ += kBlock) {
    if (size_ - offset_ < kBlock && !is_whole_) break;
    if (size_ - offset_ < kBlock) fail(offset_ == 0 ? "it is no tar file" : "it is cut off");
    const Bytes header = read_({offset_, kBlock});
    passed_end_mark_ = std::ranges::all_of(header, [](uint8_t byte) { return byte == 0; });
    if (passed_end_mark_) continue;
    const std::optional<uint64_t> size = size_of(header);
    if (!size || !has_right_checksum(header)) fail("it is no tar file, is damaged, or has changed");
    Entry entry{static_cast<char>(header[kType]), long_name_, {offset_ + kBlock, *size}};
    if (entry.type == '0' || entry.type == '\0') entry.data.size = long_size_.value_or(*size);
    if (entry.type >= '1' && entry.type <= '6') entry.data.size = 0;
    if (long_name_.empty()) entry.name = name_of(header);
    check_size(entry);
    offset_ = entry.data.offset + round_up(entry.data.size, kBlock);
    return entry;
  }
  return std::nullopt;
}

void TarReader::check_size(const Entry& entry) const {
  if (!is_whole_) check_sample_size(entry.name, entry.data.size);
  const uint64_t left = is_whole_ ? size_ - entry.data.offset : UINT64_MAX;
  if (entry.data.size > left || round_up(entry.data.size, kBlock) > left) {
    throw SampleFailure("it is cut off within its member '" + entry.name + "'");
  }
}

void TarReader::fail(const std::string& cause) const {
  throw SampleFailure((last_name_.empty() ? "" : "after its member '" + last_name_ + "': ") +
                      cause);
}

TarListing scan_tar(int descriptor, const std::function<bool(const Member&)>& wants_value,
                    bool with_crcs) {
  std::vector<uint8_t> buffer;
  const auto read = [&](Range range) {
    buffer.resize(std::max(buffer.size(), range.size));
    const std::span room(buffer.data(), range.size);
    if (read_at(descriptor, room, range.offset) < range.size) throw SampleFailure("it has shrunk");
    return Bytes(room);
  };
  TarReader reader(read, file_size(descriptor));
  TarListing index;
  std::vector<TarSample>& samples = index.samples;
  std::map<std::vector<std::string>, size_t> layout_numbers;
  std::vector<std::string> extensions;  // of the last sample
  const auto end_sample = [&] {
    if (samples.empty()) return;
    index.repeats += count_repeats(extensions);
    const auto [layout, is_new] = layout_numbers.try_emplace(extensions, index.layouts.size());
    if (is_new) index.layouts.push_back({extensions});
    samples.back().layout = layout->second;
    ++index.layouts[layout->second].samples;
    extensions.clear();
  };
  for (uint64_t start = 0; const std::optional<Member> member = reader.next();) {
    if (samples.empty() || samples.back().key != member->key) {
      end_sample();
      start = samples.empty() ? 0 : samples.back().end;
      samples.emplace_back().key = member->key;
    }
    samples.back().end = reader.offset();
    check_sample_size(member->key, reader.offset() - start);
    if (wants_value(*member)) {
      index.values.push_back(
          {samples.size() - 1, member->extension, std::string(as_text(read(member->data)))});
    }
    extensions.push_back(member->extension);
  }
  end_sample();
  if (!reader.passed_end_mark()) fail_as_cut_off(samples.empty() ? nullptr : &samples.back().key);
  for (size_t n = 0, start = 0; with_crcs && n < samples.size(); start = samples[n++].end) {
    samples[n].crc = masked_crc(read({start, samples[n].end - start}));
  }
  find_scattered(index);
  return index;
}

}  // namespace headrace
