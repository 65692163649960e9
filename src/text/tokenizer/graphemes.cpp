#include "text/tokenizer/graphemes.h"

#include "text/tokenizer/unicode.h"

namespace hone::text {
namespace {

enum class Hangul : uint8_t { none, leading, vowel, trailing, open_syllable, closed_syllable };

Hangul hangul_of(char32_t code) {
  const auto within = [code](char32_t first, char32_t last) { return first <= code && code <= last; };
  if (within(0x1100, 0x115f) || within(0xa960, 0xa97c)) return Hangul::leading;
  if (within(0x1160, 0x11a7) || within(0xd7b0, 0xd7c6)) return Hangul::vowel;
  if (within(0x11a8, 0x11ff) || within(0xd7cb, 0xd7fb)) return Hangul::trailing;
  if (!within(0xac00, 0xd7a3)) return Hangul::none;
  return (code - 0xac00) % 28 == 0 ? Hangul::open_syllable : Hangul::closed_syllable;
}

bool in_one_syllable(Hangul left, Hangul right) {
  switch (left) {
    case Hangul::none: return false;
    case Hangul::leading: return right != Hangul::none && right != Hangul::trailing;
    case Hangul::vowel:
    case Hangul::open_syllable: return right == Hangul::vowel || right == Hangul::trailing;
    default: return right == Hangul::trailing;
  }
}

// A grapheme as far as it has been read.
class OpenGrapheme {
 public:
  [[nodiscard]] bool takes(char32_t code) const {
    if (classes().control.contains(last_) || classes().control.contains(code))
      return last_ == '\r' && code == '\n';
    return classes().mark.contains(code) || classes().prefix.contains(last_) ||
           in_one_syllable(hangul_of(last_), hangul_of(code)) ||
           (awaits_pictograph_ && classes().pictograph.contains(code)) ||
           (awaits_consonant_ && classes().consonant.contains(code));
  }

  void add(char32_t code) {
    constexpr char32_t joiner = 0x200d;
    const Classes& is = classes();
    awaits_pictograph_ = on_pictograph_ && code == joiner;
    on_pictograph_ = is.pictograph.contains(code) || (on_pictograph_ && is.pictograph_mark.contains(code));
    const bool stays = on_consonant_ && is.consonant_mark.contains(code);
    awaits_consonant_ = stays && (awaits_consonant_ || is.linker.contains(code));
    on_consonant_ = stays || is.consonant.contains(code);
    last_ = code;
  }

 private:
  // Unicode's names are on the right.
  struct Classes {
    Property control{"hone_control"};                  // Control, CR and LF
    Property mark{"hone_mark"};                        // Extend, ZWJ and SpacingMark
    Property prefix{"hone_prefix"};                    // Prepend
    Property pictograph{"hone_pictograph"};            // Extended_Pictographic
    Property pictograph_mark{"hone_pictograph_mark"};  // Extend
    Property consonant{"hone_consonant"};              // InCB=Consonant
    Property linker{"hone_linker"};                    // InCB=Linker
    Property consonant_mark{"hone_consonant_mark"};    // InCB=Linker and InCB=Extend
  };

  static const Classes& classes() {
    static const Classes all;
    return all;
  }

  char32_t last_ = 0;
  bool on_pictograph_ = false;  // it ends with one, and then marks
  bool on_consonant_ = false;
  bool awaits_pictograph_ = false;
  bool awaits_consonant_ = false;
};

}  // namespace

size_t grapheme_size(std::string_view text) {
  if (text.size() > 1 && is_ascii(text[0]) && is_ascii(text[1])) return text.starts_with("\r\n") ? 2 : 1;
  OpenGrapheme grapheme;
  size_t size = 0;
  while (size < text.size()) {
    const Character next = character_at(text, size);
    if (size > 0 && !grapheme.takes(next.code)) break;
    grapheme.add(next.code);
    size += next.size;
  }
  return size;
}

}  // namespace hone::text
