#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace hone {

void append_base64(std::string& text, std::string_view bytes);

// Takes the alphabet for URLs too, and passes over white space and padding. Empty if it is not Base64.
std::optional<std::string> decode_base64(std::string_view text);

}  // namespace hone
