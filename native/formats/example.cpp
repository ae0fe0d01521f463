#include "formats/example.h"

#include <algorithm>
#include <bit>
#include <optional>

#include "core/errors.h"
#include "core/unaligned.h"

namespace headrace {
namespace {

enum class Wire : uint8_t { varint, fixed64, delimited, group_start, group_end, fixed32 };

constexpr size_t kLongestVarint = 10;

[[noreturn]] void malformed() { throw SampleFailure("it is not a tf.train.Example"); }

std::string_view as_text(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

// The fields of one message, or the values of a packed list.
class Fields {
 public:
  struct Field {
    uint32_t number;
    Wire wire;
    uint64_t value;  // of a varint or a fixed32
    Bytes bytes;     // of a delimited field, not yet paged in

    bool is_part(uint32_t wanted) const { return number == wanted && wire == Wire::delimited; }
  };

  Fields(Bytes message, const Pager* pager) : rest_(message), pager_(pager) {}

  bool at_end() const { return rest_.empty(); }

  // Passes over groups, an obsolete form that only unknown fields can have.
  std::optional<Field> next() {
    size_t open_groups = 0;
    while (!at_end()) {
      const Field field = read_field();
      if (field.wire == Wire::group_start) {
        ++open_groups;
      } else if (field.wire == Wire::group_end) {
        if (open_groups-- == 0) malformed();
      } else if (open_groups == 0) {
        return field;
      }
    }
    if (open_groups > 0) malformed();
    return std::nullopt;
  }

  uint64_t varint() {
    const Bytes bytes = paged(rest_.first(std::min(rest_.size(), kLongestVarint)));
    uint64_t value = 0;
    for (size_t n = 0; n < bytes.size(); ++n) {
      value |= uint64_t{bytes[n] & 127U} << 7 * n;
      if (bytes[n] < 128) {
        rest_ = rest_.subspan(n + 1);
        return value;
      }
    }
    malformed();
  }

  uint32_t fixed32() { return read_as<uint32_t>(paged(skip(4)).data()); }

  Bytes paged(Bytes bytes) const {
    if (pager_ != nullptr) (*pager_)(bytes);
    return bytes;
  }

 private:
  Field read_field() {
    const uint64_t tag = varint();
    if (tag >> 3 == 0 || tag > UINT32_MAX) malformed();
    Field field{static_cast<uint32_t>(tag >> 3), static_cast<Wire>(tag & 7), 0, {}};
    switch (field.wire) {
      case Wire::varint:
        field.value = varint();
        return field;
      case Wire::fixed64:
        skip(8);
        return field;
      case Wire::delimited:
        field.bytes = skip(varint());
        return field;
      case Wire::fixed32:
        field.value = fixed32();
        return field;
      case Wire::group_start:
      case Wire::group_end:
        return field;
    }
    malformed();
  }

  Bytes skip(uint64_t size) {
    if (size > rest_.size()) malformed();
    const Bytes skipped = rest_.first(size);
    rest_ = rest_.subspan(size);
    return skipped;
  }

  Bytes rest_;
  const Pager* pager_;
};

// Calls `add(number, bytes)` for each value, packed or not. A float comes as its bits.
template <class Add>
void read_list(FeatureKind kind, Bytes list, const Pager* pager, Add add) {
  const Wire single = kind == FeatureKind::floats ? Wire::fixed32 : Wire::varint;
  Fields fields(list, pager);
  while (const auto field = fields.next()) {
    if (kind == FeatureKind::bytes) {
      if (field->is_part(1)) add(0, field->bytes);
    } else if (field->is_part(1)) {
      for (Fields packed(field->bytes, pager); !packed.at_end();) {
        add(kind == FeatureKind::floats ? packed.fixed32() : packed.varint(), Bytes{});
      }
    } else if (field->number == 1 && field->wire == single) {
      add(field->value, Bytes{});
    }
  }
}

// A message that comes in pieces is merged: lists of one kind join, and another kind starts anew.
template <class Start, class Add>
void read_feature(Bytes entry, const Pager* pager, Start start, Add add) {
  FeatureKind kind = FeatureKind::none;
  Fields entry_fields(entry, pager);
  while (const auto feature = entry_fields.next()) {
    if (!feature->is_part(2)) continue;
    Fields lists(feature->bytes, pager);
    while (const auto list = lists.next()) {
      if (list->wire != Wire::delimited || list->number > 3) continue;
      if (static_cast<FeatureKind>(list->number) != kind) {
        kind = static_cast<FeatureKind>(list->number);
        start(kind);
      }
      read_list(kind, list->bytes, pager, add);
    }
  }
}

}  // namespace

void Example::for_each_entry(const std::function<void(const Entry&)>& visit) const {
  Fields example(payload_, pager_);
  while (const auto features = example.next()) {
    if (!features->is_part(1)) continue;
    Fields entries(features->bytes, pager_);
    while (const auto entry = entries.next()) {
      if (!entry->is_part(1)) continue;
      Bytes key;
      Fields parts(entry->bytes, pager_);
      while (const auto part = parts.next()) {
        if (part->is_part(1)) key = part->bytes;
      }
      visit({as_text(parts.paged(key)), entry->bytes});
    }
  }
}

FeatureSummary Example::summary(Bytes entry) const {
  FeatureSummary summary;
  read_feature(
      entry, pager_, [&](FeatureKind kind) { summary = {kind, 0, {}}; },
      [&](uint64_t, Bytes bytes) {
        if (summary.count++ == 0) summary.first = bytes;
      });
  return summary;
}

Values Example::values(Bytes entry) const {
  Values values;
  const auto start = [&](FeatureKind kind) {
    if (kind == FeatureKind::bytes) values = std::vector<std::string>();
    if (kind == FeatureKind::floats) values = std::vector<float>();
    if (kind == FeatureKind::ints) values = std::vector<int64_t>();
  };
  const auto add = [&](uint64_t number, Bytes bytes) {
    if (auto* ints = std::get_if<std::vector<int64_t>>(&values)) {
      ints->push_back(static_cast<int64_t>(number));
    } else if (auto* floats = std::get_if<std::vector<float>>(&values)) {
      floats->push_back(std::bit_cast<float>(static_cast<uint32_t>(number)));
    } else {
      if (pager_ != nullptr) (*pager_)(bytes);
      std::get<std::vector<std::string>>(values).emplace_back(as_text(bytes));
    }
  };
  read_feature(entry, pager_, start, add);
  return values;
}

}  // namespace headrace
