#include "containers/example.h"

#include <algorithm>
#include <bit>
#include <iterator>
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

  // Skips groups, an obsolete form that only unknown fields can have.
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

 private:
  Bytes paged(Bytes bytes) const {
    if (pager_ != nullptr) (*pager_)(bytes);
    return bytes;
  }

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

// Calls `add(number, bytes)` for each value, packed or not. A float comes as its bits. If `add`
// returns false, the rest of a packed list is skipped.
template <class Add>
void read_list(FeatureKind kind, Bytes list, const Pager* pager, Add add) {
  const Wire single = kind == FeatureKind::floats ? Wire::fixed32 : Wire::varint;
  Fields fields(list, pager);
  while (const auto field = fields.next()) {
    if (kind == FeatureKind::bytes) {
      if (field->is_part(1)) add(0, field->bytes);
    } else if (field->is_part(1)) {
      for (Fields packed(field->bytes, pager); !packed.at_end();) {
        if (!add(kind == FeatureKind::floats ? packed.fixed32() : packed.varint(), Bytes{})) break;
      }
    } else if (field->number == 1 && field->wire == single) {
      add(field->value, Bytes{});
    }
  }
}

// Protobuf merges a message that comes in pieces: lists of one kind are joined, and another kind
// replaces them. `kind` is that of the Feature's pieces so far.
template <class Start, class Add>
void read_feature(Bytes piece, FeatureKind& kind, const Pager* pager, Start start, Add add) {
  Fields lists(piece, pager);
  while (const auto list = lists.next()) {
    if (list->wire != Wire::delimited || list->number > 3) continue;
    if (static_cast<FeatureKind>(list->number) != kind) {
      kind = static_cast<FeatureKind>(list->number);
      start();
    }
    read_list(kind, list->bytes, pager, add);
  }
}

template <class Visit>
void for_each_part(Bytes message, uint32_t number, const Pager* pager, Visit visit) {
  Fields fields(message, pager);
  while (const auto field = fields.next()) {
    if (field->is_part(number)) visit(field->bytes);
  }
}

template <class Visit>
void for_each_step(Bytes entry, const Pager* pager, Visit visit) {
  for_each_part(entry, 2, pager, [&](Bytes list) { for_each_part(list, 1, pager, visit); });
}

// These two merge one more piece of a Feature into what the earlier ones gave.
void summarize(Bytes piece, size_t most, const Pager* pager, FeatureSummary& summary) {
  const auto start = [&] { summary = {summary.kind, 0, {}}; };
  read_feature(piece, summary.kind, pager, start, [&](uint64_t, Bytes bytes) {
    if (summary.count++ == 0) summary.first = bytes;
    return summary.count < most;
  });
}

void collect(Bytes piece, const Pager* pager, Values& values) {
  auto kind = static_cast<FeatureKind>(values.index());
  const auto start = [&] {
    if (kind == FeatureKind::bytes) values = std::vector<std::string>();
    if (kind == FeatureKind::floats) values = std::vector<float>();
    if (kind == FeatureKind::ints) values = std::vector<int64_t>();
  };
  read_feature(piece, kind, pager, start, [&](uint64_t number, Bytes bytes) {
    if (auto* ints = std::get_if<std::vector<int64_t>>(&values)) {
      ints->push_back(static_cast<int64_t>(number));
    } else if (auto* floats = std::get_if<std::vector<float>>(&values)) {
      floats->push_back(std::bit_cast<float>(static_cast<uint32_t>(number)));
    } else {
      if (pager != nullptr) (*pager)(bytes);
      std::get<std::vector<std::string>>(values).emplace_back(as_text(bytes));
    }
    return true;
  });
}

template <class Value>
void append(Values& all, Values& step) {
  auto* more = std::get_if<std::vector<Value>>(&step);
  if (more == nullptr || more->empty()) return;
  if (std::holds_alternative<std::monostate>(all)) all = std::vector<Value>();
  auto* list = std::get_if<std::vector<Value>>(&all);
  if (list == nullptr) throw SampleFailure("a feature list has steps of different kinds");
  std::ranges::move(*more, std::back_inserter(*list));
}

}  // namespace

size_t count_of(const Values& values) {
  return std::visit(
      []<class List>(const List& list) -> size_t {
        if constexpr (std::is_same_v<List, std::monostate>) {
          return 0;
        } else {
          return list.size();
        }
      },
      values);
}

void Example::for_each_entry(Section section,
                             const std::function<void(const Entry&)>& visit) const {
  for_each_part(payload_, static_cast<uint32_t>(section), pager_, [&](Bytes map) {
    for_each_part(map, 1, pager_, [&](Bytes entry) {
      Bytes key;
      for_each_part(entry, 1, pager_, [&](Bytes part) { key = part; });
      if (pager_ != nullptr) (*pager_)(key);
      visit({as_text(key), entry});
    });
  });
}

FeatureSummary Example::summary(Bytes entry, size_t most) const {
  FeatureSummary summary;
  for_each_part(entry, 2, pager_, [&](Bytes piece) { summarize(piece, most, pager_, summary); });
  return summary;
}

Values Example::values(Bytes entry) const {
  Values values;
  for_each_part(entry, 2, pager_, [&](Bytes piece) { collect(piece, pager_, values); });
  return values;
}

FeatureSummary Example::steps_summary(Bytes entry) const {
  FeatureSummary all;
  for_each_step(entry, pager_, [&](Bytes feature) {
    FeatureSummary step;
    summarize(feature, 2, pager_, step);
    if (step.count > 0) all.kind = step.kind;
    all.count = std::max<size_t>(all.count, step.count == 1 ? 1 : 2);
  });
  return all;
}

Steps Example::steps(Bytes entry) const {
  Steps steps;
  for_each_step(entry, pager_, [&](Bytes feature) {
    Values step;
    collect(feature, pager_, step);
    steps.sizes.push_back(static_cast<int64_t>(count_of(step)));
    append<std::string>(steps.values, step);
    append<float>(steps.values, step);
    append<int64_t>(steps.values, step);
  });
  return steps;
}

}  // namespace headrace
