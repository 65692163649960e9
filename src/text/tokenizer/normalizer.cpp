#include "text/tokenizer/normalizer.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "text/tokenizer/character_map.h"
#include "text/tokenizer/pattern.h"
#include "text/tokenizer/unicode.h"

namespace hone::text {
namespace {

using Rewriting = std::function<AlignedText(const AlignedText&)>;

struct NormalForm {
  bool compatible;
  bool composed;
};

int combining_class(utf8proc_int32_t code) { return utf8proc_get_property(code)->combining_class; }

// utf8proc would do all of this in one call, but it orders marks in quadratic time.
std::string normalize_cluster(std::string_view cluster, NormalForm form,
                              std::vector<utf8proc_int32_t>& codes) {
  const auto decompose =
      static_cast<utf8proc_option_t>(UTF8PROC_DECOMPOSE | (form.compatible ? UTF8PROC_COMPAT : 0));
  codes.clear();
  for (size_t at = 0; at < cluster.size(); at += character_at(cluster, at).size) {
    std::array<utf8proc_int32_t, 18> parts{};  // U+FDFA has that many
    const auto code = static_cast<utf8proc_int32_t>(character_at(cluster, at).code);
    const auto count = utf8proc_decompose_char(code, parts.data(), parts.size(), decompose, nullptr);
    expect(count > 0 && count <= std::ssize(parts), "a decomposition of 1 to 18 characters");
    codes.insert(codes.end(), parts.begin(), parts.begin() + count);
  }
  for (auto marks = codes.begin(); marks != codes.end();) {
    const auto starter = std::ranges::find(marks, codes.end(), 0, combining_class);
    if (starter - marks > 1) std::ranges::stable_sort(marks, starter, {}, combining_class);
    marks = starter == codes.end() ? starter : starter + 1;
  }
  if (form.composed) {
    const auto compose = static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE);
    codes.resize(utf8proc_normalize_utf32(codes.data(), std::ssize(codes), compose));
  }
  std::string normal;
  for (const utf8proc_int32_t code : codes) append_utf8(normal, static_cast<char32_t>(code));
  return normal;
}

// The library's normal forms are those of Unicode 9. Later versions agree on the characters that it had, so
// utf8proc is shown those alone: one at a time, each with whatever may attach to it.
AlignedText normalize(const AlignedText& text, NormalForm form) {
  static const Property normalizes("hone_normalizes");
  static const Property attaches("hone_attaches");
  const std::string_view bytes = text.bytes();
  AlignedText result = text.successor();
  std::vector<utf8proc_int32_t> scratch;
  size_t copied = 0;
  for (size_t begin = 0, end = 0; begin < bytes.size(); begin = end) {
    const Character first = character_at(bytes, begin);
    end = begin + first.size;
    if (first.size == 1 && (end == bytes.size() || is_ascii(bytes[end]))) continue;
    if (!normalizes.contains(first.code)) continue;
    while (end < bytes.size() && attaches.contains(character_at(bytes, end).code))
      end += character_at(bytes, end).size;
    const std::string_view cluster = Range{begin, end}.of(bytes);
    const std::string normal = normalize_cluster(cluster, form, scratch);
    if (normal == cluster) continue;
    result.append(text, {copied, begin});
    result.append(normal, text.origin(begin));
    copied = end;
  }
  result.append(text, {copied, bytes.size()});
  return result;
}

// `rewrite` appends what one character becomes to a string.
Rewriting each_character(void (*rewrite)(char32_t, std::string&)) {
  return [rewrite](const AlignedText& text) {
    AlignedText result = text.successor();
    for (size_t at = 0; at < text.size();) {
      const Character character = character_at(text.bytes(), at);
      std::string rewritten;
      rewrite(character.code, rewritten);
      result.append(rewritten, text.origin(at));
      at += character.size;
    }
    return result;
  };
}

void lower_case(char32_t code, std::string& out) {
  if (code == U'\u0130') {  // the one character whose lower case is two
    out += "i\u0307";
  } else {
    append_utf8(out, to_lower(code));
  }
}

void strip_accent(char32_t code, std::string& out) {
  static const Property accent("hone_accent");
  if (!accent.contains(code)) append_utf8(out, code);
}

Rewriting replace(Pattern pattern, std::string content) {
  return [pattern = std::move(pattern), content = std::move(content)](const AlignedText& text) {
    std::vector<Range> matches;
    pattern.find_all(text.bytes(), matches);
    AlignedText result = text.successor();
    size_t copied = 0;
    for (const Range match : matches) {
      result.append(text, {copied, match.begin});
      result.append(content, text.origin(std::max<size_t>(match.end, 1) - 1));
      copied = match.end;
    }
    result.append(text, {copied, text.size()});
    return result;
  };
}

Rewriting prepend(std::string prefix) {
  return [prefix = std::move(prefix)](const AlignedText& text) {
    AlignedText result = text.successor();
    if (text.size() > 0) result.append(prefix, text.origin(0));
    result.append(text, {0, text.size()});
    return result;
  };
}

Rewriting strip(bool left, bool right) {
  return [left, right](const AlignedText& text) {
    const std::string_view kept = right ? trim_end(text.bytes()) : text.bytes();
    return text.slice({left ? kept.size() - trim_start(kept).size() : 0, kept.size()});
  };
}

Rewriting read_step(const Field& step) {
  const std::string& type = step["type"].string();
  if (type == "NFC" || type == "NFD" || type == "NFKC" || type == "NFKD") {
    const NormalForm form{.compatible = type.starts_with("NFK"), .composed = type.ends_with('C')};
    return [form](const AlignedText& text) { return normalize(text, form); };
  }
  if (type == "Lowercase") return each_character(lower_case);
  if (type == "StripAccents") return each_character(strip_accent);
  if (type == "Replace") return replace(Pattern::read(step["pattern"]), step["content"].string());
  if (type == "Prepend") return prepend(step["prepend"].string());
  if (type == "Strip") return strip(step["strip_left"].flag(), step["strip_right"].flag());
  if (type == "Precompiled")
    return [map = CharacterMap(step["precompiled_charsmap"])](const AlignedText& text) {
      return map.apply(text);
    };
  step["type"].refuse_as_unknown(
      "NFC, NFD, NFKC, NFKD, Lowercase, StripAccents, Replace, Prepend, Strip, Precompiled, Sequence");
}

}  // namespace

Normalizer::Normalizer(const Field& field) {
  for (const Field& step : field.steps("normalizers")) steps_.push_back(read_step(step));
}

AlignedText Normalizer::apply(AlignedText text) const {
  for (const Rewriting& step : steps_) text = step(text);
  return text;
}

}  // namespace hone::text
