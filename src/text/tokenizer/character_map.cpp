#include "text/tokenizer/character_map.h"

#include "base/error.h"
#include "text/tokenizer/graphemes.h"
#include "text/tokenizer/unicode.h"

namespace hone::text {
namespace {

constexpr uint32_t is_value_bit = 1U << 31;
constexpr uint32_t ends_key_bit = 1U << 8;
constexpr uint32_t far_offset_bit = 1U << 9;

uint32_t label_of(uint32_t unit) { return unit & (is_value_bit | 0xffU); }
uint32_t offset_of(uint32_t unit) { return (unit >> 10) << ((unit & far_offset_bit) != 0 ? 8 : 0); }

std::string from_base64(const Field& field) {
  constexpr std::string_view digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  const std::string_view text = field.string();
  const size_t end = text.find_last_not_of('=') + 1;
  std::string bytes;
  uint32_t bits = 0;
  for (size_t at = 0; at < end; ++at) {
    const size_t digit = digits.find(text[at]);
    if (digit == std::string_view::npos) field.refuse(fmt::format("not base64 at byte {}", at + 1));
    bits = (bits << 6) | static_cast<uint32_t>(digit);
    if (at % 4 > 0) bytes += static_cast<char>(bits >> (6 - (2 * (at % 4))));
  }
  return bytes;
}

uint32_t unit_in(std::string_view bytes, size_t index) {
  uint32_t unit = 0;
  for (size_t i = 0; i < 4; ++i) unit |= uint32_t{static_cast<uint8_t>(bytes[(4 * index) + i])} << (8 * i);
  return unit;
}

[[noreturn]] void refuse_damaged_map(std::string_view cause) {
  refuse("the normalizer's precompiled_charsmap is damaged: {}\n  Download the file again.", cause);
}

}  // namespace

CharacterMap::CharacterMap(const Field& field) {
  const std::string bytes = from_base64(field);
  const size_t size = bytes.size() < 4 ? 0 : unit_in(bytes, 0);
  if (size == 0 || size % 4 != 0 || size > bytes.size() - 4)
    refuse_damaged_map(fmt::format("it has {} bytes, and claims a trie of {}", bytes.size(), size));
  for (size_t index = 1; index <= size / 4; ++index) units_.push_back(unit_in(bytes, index));
  replacements_ = bytes.substr(4 + size);
  if (valid_prefix(replacements_) < replacements_.size())
    refuse_damaged_map("its replacements are not UTF-8");
  if (!replacements_.ends_with('\0')) replacements_ += '\0';
}

uint32_t CharacterMap::unit(uint32_t position) const {
  if (position >= units_.size()) refuse_damaged_map("its trie leads outside itself");
  return units_[position];
}

std::optional<std::string_view> CharacterMap::replacement(std::string_view text) const {
  uint32_t position = offset_of(unit(0));
  for (const char letter : text.substr(0, text.find('\0'))) {
    const auto byte = static_cast<uint8_t>(letter);
    const uint32_t child = unit(position ^ byte);
    if (label_of(child) != byte) break;
    position ^= byte ^ offset_of(child);
    if ((child & ends_key_bit) == 0) continue;
    const uint32_t start = unit(position) & ~is_value_bit;
    if (start >= replacements_.size() || is_continuation(replacements_[start]))
      refuse_damaged_map("its trie leads to no replacement");
    return &replacements_[start];
  }
  return std::nullopt;
}

// This is the library's way, which is not SentencePiece's. A short grapheme that starts with a key is
// replaced whole, so that the rest of it is lost. In a long one, each character is looked up alone.
AlignedText CharacterMap::apply(const AlignedText& text) const {
  constexpr size_t longest_short = 5;
  const std::string_view bytes = text.bytes();
  AlignedText result = text.successor();
  // What comes first counts as the text's start, even after characters that were removed.
  const auto put = [&](std::string_view piece, size_t at) {
    result.append(piece, text.origin(result.size() == 0 ? 0 : at));
  };
  for (size_t begin = 0, end = 0; begin < bytes.size(); begin = end) {
    end = begin + grapheme_size(bytes.substr(begin));
    const std::string_view grapheme = Range{begin, end}.of(bytes);
    if (const auto whole = grapheme.size() <= longest_short ? replacement(grapheme) : std::nullopt) {
      put(*whole, begin);
      continue;
    }
    for (size_t at = begin; at < end; at += character_at(bytes, at).size) {
      const std::string_view character = bytes.substr(at, character_at(bytes, at).size);
      put(replacement(character).value_or(character), at);
    }
  }
  return result;
}

}  // namespace hone::text
