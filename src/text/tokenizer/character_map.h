// The Precompiled normalizer: SentencePiece's table of replacements, which is mostly NFKC.
//
// In base64, it is a size in bytes, a trie of that size, and the replacements, each ended by a zero. The size
// and the trie's units are 32 bits wide, low byte first. The child of a unit for some byte is at the unit's
// position XOR its offset XOR the byte, if the unit there has that byte as its label. Where a key ends, the
// child for the byte 0 tells where its replacement starts.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/aligned_text.h"
#include "text/tokenizer/field.h"

namespace hone::text {

class CharacterMap {
 public:
  explicit CharacterMap(const Field& field);

  // Throws InputError if the text leads to a part of the trie that is damaged.
  [[nodiscard]] AlignedText apply(const AlignedText& text) const;

 private:
  // That of the shortest key with which `text` starts.
  [[nodiscard]] std::optional<std::string_view> replacement(std::string_view text) const;
  [[nodiscard]] uint32_t unit(uint32_t position) const;

  std::vector<uint32_t> units_;
  std::string replacements_;
};

}  // namespace hone::text
