// What the names of files say, and how they are found. Names are relative, with slashes.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"

namespace hone::hub {

using Names = std::vector<std::string>;

std::string lower_base_name(std::string_view name);

// The ending that tells a data file's format, such as ".jsonl" for a.JSONL.gz. Empty for any other file.
std::string data_ending(std::string_view name);

bool is_hidden(std::string_view name);

// READMEs, licences, the files in which tools describe a data set, and all that is hidden.
bool is_sidecar(std::string_view name);

// `*` and `?` stay within one part of the path, `**` does not, and [a-c] and [!a] are sets.
bool matches(std::string_view pattern, std::string_view name);

// Sorted. It follows links, but enters no folder that is hidden or is more than `depth` down.
Names files_under(const Path& folder, size_t depth = SIZE_MAX);

// "a, b, c and 5 more", for a message.
std::string some_of(const Names& names, size_t most = 3);

}  // namespace hone::hub
