// Zip archives, with zip64's sizes, whose entries are read where they lie.
#pragma once

#include <map>
#include <string_view>

namespace hone::torch {

struct ZipEntry {
  std::string_view bytes;
  bool is_plain = true;  // neither compressed nor encrypted
};

// By their names. Checksums are not verified, since that would read the whole file.
std::map<std::string_view, ZipEntry> read_zip(std::string_view file);

}  // namespace hone::torch
