// The status page's files, which the build copies into the binary from page/.
#pragma once

#include <span>
#include <string_view>

namespace idlegate::admin {

struct PageFile {
  std::string_view name;
  std::string_view text;
};

std::span<const PageFile> PageFiles();

}  // namespace idlegate::admin
