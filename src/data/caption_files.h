// The text file beside a picture that holds its caption.
#pragma once

#include <optional>
#include <string>

#include "base/file.h"

namespace hone {

// For a.png, the first there is of a.txt, a.png.txt and a.caption.
std::optional<Path> caption_file_of(const Path& picture);

// All of its text, as UTF-8 with line feeds.
std::string read_caption_file(const Path& file);

}  // namespace hone
