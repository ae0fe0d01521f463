// The samples in some WebDataset shards. One read brings all of a sample's members.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "containers/sample_index.h"
#include "containers/tar.h"

namespace headrace {

// Stands for a sample's key. No member has this extension.
constexpr std::string_view kKeyMember = "/";

// The members of one sample, sorted by extension. Throws SampleFailure.
std::vector<Member> members_of(Bytes sample);

struct WantedMember {
  std::string extension;    // or kKeyMember
  bool is_integer = false;  // as text
  bool optional = false;
};

class TarIndex final : public SequentialIndex {
 public:
  // The image is the first of `images` that a sample has. `crcs` has one for each sample, checked
  // on reads from the cache. `scattered` lists, in order, the samples with TarSample::scattered.
  // `known` has the extensions that were seen, if only some samples were: others are then errors.
  // An index without files can still unpack a sample, as number 0.
  TarIndex(std::vector<std::string> images, std::vector<WantedMember> fields,
           std::vector<uint32_t> crcs, std::vector<size_t> scattered,
           std::vector<std::string> known = {})
      : images_(std::move(images)),
        fields_(std::move(fields)),
        crcs_(std::move(crcs)),
        scattered_(std::move(scattered)),
        known_(std::move(known)) {}

  Input unpack(size_t number, Bytes bytes, Features& features) const override;

 private:
  // `extensions` are the acceptable ones. `remedy` ends the message if no other cause is found.
  [[noreturn]] void fail_as_missing(size_t number, std::span<const std::string> extensions,
                                    std::span<const Member> members,
                                    const std::string& remedy) const;

  std::vector<std::string> images_;
  std::vector<WantedMember> fields_;
  std::vector<uint32_t> crcs_;
  std::vector<size_t> scattered_;
  std::vector<std::string> known_;
};

}  // namespace headrace
