// UTF-8, and what the `tokenizers` library believes about each character. The tables are ours, not a system
// library's, so that ids do not depend on which version of Unicode a machine has.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace hone::text {

constexpr char32_t code_point_count = 0x110000;
constexpr std::string_view replacement_character = "\uFFFD";

constexpr bool is_ascii(char byte) { return static_cast<uint8_t>(byte) < 0x80; }
constexpr bool is_continuation(char byte) { return (static_cast<uint8_t>(byte) & 0xc0U) == 0x80U; }

struct Character {
  char32_t code;
  uint32_t size;  // in bytes
};

// The character that starts at `at`, in text that is known to be valid.
constexpr Character character_at(std::string_view text, size_t at) {
  const auto lead = static_cast<uint8_t>(text[at]);
  if (lead < 0x80) return {lead, 1};
  const uint32_t size = 2U + (lead >= 0xe0 ? 1 : 0) + (lead >= 0xf0 ? 1 : 0);
  char32_t code = lead & (0x7fU >> size);
  for (size_t i = 1; i < size; ++i) code = (code << 6) | (static_cast<uint8_t>(text[at + i]) & 0x3fU);
  return {code, size};
}

// The character that ends at `at`.
constexpr Character character_before(std::string_view text, size_t at) {
  --at;
  while (is_continuation(text[at])) --at;
  return character_at(text, at);
}

constexpr bool is_one_character(std::string_view text) {
  return !text.empty() && character_at(text, 0).size == text.size();
}

void append_utf8(std::string& text, char32_t code);

// The offset of the first byte that is not part of a well-formed character, or the size of the text.
size_t valid_prefix(std::string_view bytes);

// Appends `bytes` to `text`, with one U+FFFD for each broken sequence. A last character that more bytes
// could still complete is left out, and returned.
std::string_view append_repaired(std::string& text, std::string_view bytes);

// Byte-level vocabularies spell each byte as one printable character, from the first 324.
constexpr char32_t byte_character_count = 324;
std::string_view spell_byte(char byte);
std::optional<char> byte_spelt_by(char32_t code);

char32_t to_lower(char32_t code);

// The code points in [begin, end).
struct CodeRange {
  char32_t begin;
  char32_t end;
  bool operator==(const CodeRange&) const = default;
};

// A general category ("L", "Lu"), White_Space, one of a few scripts, or one of the library's own notions:
//   hone_class_word, hone_bare_word   \w in a regex, inside brackets and outside them
//   hone_word                         \w for `single_word` and the Whitespace pre-tokenizer
//   hone_digit, hone_punctuation      what Digits and Punctuation split at
//   hone_accent                       what StripAccents removes
//   hone_normalizes                   takes part in some normal form
//   hone_attaches                     may reorder or compose with the character before it
//   hone_control, hone_mark, hone_prefix, hone_pictograph, hone_pictograph_mark, hone_consonant,
//   hone_linker, hone_consonant_mark  the classes of graphemes.cpp
class Property {
 public:
  static std::optional<Property> find(std::string_view name);
  explicit Property(std::string_view name);  // one that is known to exist

  [[nodiscard]] bool contains(char32_t code) const;
  [[nodiscard]] std::vector<CodeRange> ranges() const;

 private:
  explicit Property(uint64_t mask) : mask_(mask) {}

  uint64_t mask_;
};

// The text without the white space at its start, or at its end.
std::string_view trim_start(std::string_view text);
std::string_view trim_end(std::string_view text);

}  // namespace hone::text
