// What a reader takes for one character: the extended grapheme clusters of Unicode's annex 29.
#pragma once

#include <cstddef>
#include <string_view>

namespace hone::text {

// The size of the first grapheme of a text, which is valid UTF-8 and not empty. The two halves of a flag
// count as two, and so do the letters of Kirat Rai.
size_t grapheme_size(std::string_view text);

}  // namespace hone::text
