// Claims about all inputs, tried on seeded random ones.
#include <gmock/gmock.h>

#include "base/error.h"
#include "base/random.h"
#include "text/cases.h"
#include "text/tokenizer/regex_translation.h"
#include "text/tokenizer/unicode.h"

namespace hone::test {
namespace {

using nlohmann::json;

class Dice {
 public:
  explicit Dice(std::string_view seed) : key_(random::key_of(seed)) {}

  size_t below(size_t limit) { return random::draw(key_, counter_++) % limit; }

  template <typename List>
  const auto& pick(const List& list) {
    return list[below(list.size())];
  }

  std::string text() {
    const std::vector<size_t> limits = {0x21, 0x80, 0x80, 0x800, 0xd800, text::code_point_count};
    std::string result;
    for (size_t count = below(30); count > 0; --count) {
      const auto code = static_cast<char32_t>(below(pick(limits)));
      if (code < 0xd800 || code > 0xdfff) text::append_utf8(result, code);
    }
    return result;
  }

  Tokens tokens(int64_t limit) {
    Tokens result(below(20));
    for (Token& token : result) token = static_cast<Token>(below(limit));
    return result;
  }

 private:
  random::Key key_;
  random::Key counter_ = 0;
};

bool is_utf8(std::string_view bytes) { return text::valid_prefix(bytes) == bytes.size(); }

// Replaces or removes one value somewhere in the tree.
void mutate(json& value, Dice& dice) {
  static const json replacements = json::parse(
      R"([null, true, false, 0, 1, -1, 70000, 1e30, "", " ", "a", "\u2581", "(", "Sequence", "Fuse", [], {}, [[]]])");
  if (!value.is_structured() || value.empty() || dice.below(10) == 0) {
    value = dice.pick(replacements);
    return;
  }
  const auto child = std::next(value.begin(), static_cast<ptrdiff_t>(dice.below(value.size())));
  if (dice.below(10) == 0) {
    value.erase(child);
  } else {
    mutate(*child, dice);
  }
}

// Whether the file is accepted. If so, it must work.
bool survives(const json& file, Dice& dice) {
  try {
    const Tokenizer tokenizer = load_text(file.dump());
    const Tokens tokens = tokenizer.encode(dice.text() + dice.pick(case_texts()));
    EXPECT_THAT(tokens, testing::Each(testing::AllOf(testing::Ge(0), testing::Lt(tokenizer.size()))));
    EXPECT_TRUE(is_utf8(tokenizer.decode(tokens)));
    return true;
  } catch (const InputError& error) {
    EXPECT_THAT(error.what(), testing::HasSubstr("tokenizer.json: "));
    return false;
  }
}

TEST(AnyText, ComesBackFromAByteLevelTokenizer) {
  Dice dice("round trip");
  for (const char* name : {"gpt2", "smollm2", "llama3"}) {
    const Tokenizer tokenizer = load_case(name);
    for (int round = 0; round < 300; ++round) {
      const std::string text = dice.text();
      ASSERT_EQ(tokenizer.decode(tokenizer.encode(text, false)), text) << name;
    }
  }
}

TEST(AnyTokens, StreamAsWholeCharactersThatContinueThePrompt) {
  Dice dice("stream");
  for (const char* name : {"gpt2", "llama2", "metaspace_first", "strip_fused_tokens", "t5"}) {
    const Tokenizer tokenizer = load_case(name);
    for (int round = 0; round < 300; ++round) {
      Tokens all = tokenizer.encode(dice.text() + "a");
      const Tokens answer = dice.tokens(tokenizer.size() + 10);
      const std::vector<std::string> pieces = stream(tokenizer, all, answer);
      ASSERT_TRUE(std::ranges::all_of(pieces, is_utf8)) << name;
      const std::string prompt = tokenizer.decode(all, true);
      all.insert(all.end(), answer.begin(), answer.end());
      ASSERT_EQ(prompt + joined(pieces), tokenizer.decode(all, true)) << name;
    }
  }
}

TEST(AnyMutatedFile, WorksOrIsRefusedByName) {
  Dice dice("files");
  const json small = json::parse(R"({"vocab": {"a": 0, "b": 1, " ": 2, "ab": 3, "a ": 4}, "unk_token": "b",
                                     "merges": ["a b", ["a", " "]], "byte_fallback": true})");
  int accepted = 0;
  int refused = 0;
  for (const json& entry : cases()) {
    for (int round = 0; round < 8; ++round) {
      json file = entry.at("parts");
      file["model"] = small;
      mutate(file, dice);
      SCOPED_TRACE(file.dump());
      ++(survives(file, dice) ? accepted : refused);
    }
  }
  EXPECT_GT(accepted, 40);
  EXPECT_GT(refused, 40);
}

TEST(AnyMutatedUnigram, WorksOrIsRefusedByName) {
  Dice dice("unigrams");
  int accepted = 0;
  for (int round = 0; round < 200; ++round) {
    json file = json::parse(R"({"model": {"type": "Unigram", "unk_id": 0, "byte_fallback": true,
        "vocab": [["?", 0], ["a", -1.5], ["at", -2e-3], ["<0x20>", -1]]}})");
    mutate(file["model"], dice);
    SCOPED_TRACE(file.dump());
    accepted += survives(file, dice) ? 1 : 0;
  }
  EXPECT_GT(accepted, 20);
  EXPECT_LT(accepted, 180);
}

TEST(AnyDamagedCharacterMap, WorksOrIsRefusedByName) {
  Dice dice("maps");
  int accepted = 0;
  for (int round = 0; round < 200; ++round) {
    json file = {{"normalizer", cases().at("t5").at("parts").at("normalizer")},
                 {"model", json::parse(R"({"unk_id": 0, "vocab": [["?", 0], ["a", -1]]})")}};
    auto& map = file["normalizer"]["precompiled_charsmap"].get_ref<std::string&>();
    for (int count = 0; count < round; ++count)
      map[dice.below(map.size())] = dice.pick(std::string_view("ABQg/"));
    SCOPED_TRACE(map);
    accepted += survives(file, dice) ? 1 : 0;
  }
  EXPECT_GT(accepted, 20);
  EXPECT_LT(accepted, 180);
}

TEST(AnyRegex, TranslatesToAsciiOrIsRefused) {
  Dice dice("regexes");
  const std::vector<std::string> parts = {"a", "é",   "@",   "(",  ")",   "(?i:", "(?<=", "[", "]",
                                          "^", "-",   "&&",  "\\", "*",   "{2,",  "}",    "|", "\\p{",
                                          "N", "\\x", "\\u", "4",  "\\s", "$",    "?",    "."};
  int accepted = 0;
  for (int round = 0; round < 1000; ++round) {
    std::string regex;
    for (size_t count = dice.below(8); count > 0; --count) regex += dice.pick(parts);
    try {
      const text::TranslatedRegex translated = text::translate_regex(regex);
      ASSERT_TRUE(std::ranges::all_of(translated.pattern, text::is_ascii)) << regex;
      ASSERT_EQ(translated.byte_of.size(), text::code_point_count) << regex;
      ++accepted;
    } catch (const InputError& error) {
      ASSERT_STRNE(error.what(), "") << regex;
    }
  }
  EXPECT_GT(accepted, 100);
}

}  // namespace
}  // namespace hone::test
