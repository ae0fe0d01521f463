// Lists a tree of folders in parallel, without asking for any image's metadata.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

#include "io/file_list.h"

namespace headrace {

struct ListingFailure : std::system_error {
  ListingFailure(int code, std::string folder)
      : std::system_error(code, std::generic_category()), path(std::move(folder)) {}
  std::string path;
};

struct Listing {
  // Every folder, the root first, then in torchvision's order. Names are sorted within a folder.
  FileList files;
  std::string other_file;  // one that has none of the extensions, to help explain an empty list
};

// `extensions` are in lower case; "" stands for names without a dot.
bool has_extension(std::string_view name, const std::vector<std::string>& extensions);

// `root` ends with a slash. `poll` is called now and then on the calling thread, and may throw.
// Throws ListingFailure.
Listing list_tree(const std::string& root, const std::vector<std::string>& extensions,
                  const std::function<void()>& poll);

}  // namespace headrace
