// An accented letter has two spellings in Unicode. macOS names files in one, and most text is in the other.
#pragma once

#include <string>

namespace hone {

enum class Accents : bool { apart, joined };  // NFD and NFC

// Text that is not UTF-8 stays as it is.
std::string with_accents(const std::string& text, Accents accents);

}  // namespace hone
