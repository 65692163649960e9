#include <gmock/gmock.h>

#include "support/errors.h"
#include "support/files.h"
#include "text/cases.h"

namespace hone::test {
namespace {

using nlohmann::json;
using testing::AllOf;
using testing::HasSubstr;

json tiny() { return json::parse(R"({"model": {"vocab": {"a": 0, "b": 1, "ab": 2}, "merges": ["a b"]}})"); }

json splitting_at(const std::string& regex) {
  json file = tiny();
  file["pre_tokenizer"] = {
      {"type", "Split"}, {"pattern", {{"Regex", regex}}}, {"behavior", "Isolated"}, {"invert", false}};
  return file;
}

std::string refusal_of(const std::string& file) {
  return refusal([&] { return load_text(file); });
}

auto names(const std::string& cause) { return AllOf(HasSubstr("tokenizer.json: "), HasSubstr(cause)); }

TEST(BrokenTokenizer, IsRefusedWithTheFieldAndTheCause) {
  struct Fault {
    const char* place;
    const char* value;
    const char* cause;
  };
  const std::vector<Fault> faults = {
      {"", "[]", "expected an object, found []"},
      {"/model", "null", "model: expected an object, found nothing"},
      {"/model/type", R"("WordPiece")", R"(model.type: "WordPiece" is not implemented)"},
      {"/model/type", R"("Unigram")", "model.vocab: expected a list"},
      {"/model/vocab", R"([["a", 0]])", "model.vocab: expected an object"},
      {"/model", R"({"vocab": []})", "model.vocab: expected a list"},
      {"/model", R"({"vocab": [["a", 0], "b"]})", "model.vocab[1]: expected a token and its score"},
      {"/model", R"({"vocab": [["a"]]})", "model.vocab[0]: expected a token and its score"},
      {"/model", R"({"vocab": [[0, "a"]]})", "model.vocab[0]: expected a token and its score"},
      {"/model", R"({"vocab": [["a", "b", 0]]})", "model.vocab[0]: expected a token and its score"},
      {"/model", R"({"vocab": [["a", 0, 0]]})", "model.vocab[0]: expected a token and its score"},
      {"/model", R"({"vocab": [["a", [0]]]})", "model.vocab[0]: expected a token and its score"},
      {"/model", R"({"vocab": [["a", 0], ["a", -1]]})", R"("a" occurs twice)"},
      {"/model", R"({"vocab": [["a", 0]], "unk_id": 1})",
       "model.unk_id: expected a whole number from 0 to 0"},
      {"/normalizer", R"({"type": "Precompiled"})", "precompiled_charsmap: expected a string"},
      {"/normalizer", R"({"type": "Precompiled", "precompiled_charsmap": "AA?A"})", "not base64 at byte 3"},
      {"/normalizer", R"({"type": "Precompiled", "precompiled_charsmap": ""})", "it has 0 bytes"},
      {"/normalizer", R"({"type": "Precompiled", "precompiled_charsmap": "CAAAAAAAAAA="})",
       "claims a trie of 8"},
      {"/normalizer", R"({"type": "Precompiled", "precompiled_charsmap": "BAAAAAAAAAD/"})", "not UTF-8"},
      {"/model/dropout", "0.1", "model.dropout: 0.1 is not implemented"},
      {"/model/fuse_unk", "1", "model.fuse_unk: expected true or false, found 1"},
      {"/model/vocab", "[]", "model.vocab: expected an object"},
      {"/model/vocab/a", "-1", R"(the id of "a" is -1)"},
      {"/model/vocab/a", "4000000000", R"(the id of "a" is 4000000000)"},
      {"/model/vocab/a", "0.5", R"(the id of "a" is 0.5)"},
      {"/model/vocab/a", "{}", R"(the id of "a" is {})"},
      {"/model/vocab/a", "1", R"("a" and "b" both have the id 1)"},
      {"/model/merges", "{}", "model.merges: expected a list"},
      {"/model/merges/1", R"("a c")", R"(model.merges[1]: "c" is not in the vocabulary)"},
      {"/model/merges/1", R"("b a")", R"(model.merges[1]: "ba" is not in the vocabulary)"},
      {"/model/merges/1", R"("a b a")", "model.merges[1]: expected two tokens"},
      {"/model/merges/1", R"(["a"])", "model.merges[1]: expected two tokens"},
      {"/model/merges/1", R"([["a", "b"]])", "model.merges[1]: expected two tokens"},
      {"/model/continuing_subword_prefix", R"("##")", R"("b" lacks the prefix "##")"},
      {"/added_tokens", R"([{"id": -3, "content": "x"}])", "added_tokens[0].id: expected a whole number"},
      {"/normalizer", R"({"type": "Sequence", "normalizers": [{"type": "Nmt"}]})",
       R"(normalizer.normalizers[0].type: "Nmt" is not implemented)"},
      {"/pre_tokenizer", R"({"type": "UnicodeScripts"})", R"("UnicodeScripts" is not implemented)"},
      {"/pre_tokenizer", R"({"type": "Metaspace", "replacement": ""})",
       "replacement: expected one character"},
      {"/pre_tokenizer", R"({"type": "Metaspace", "replacement": "_", "prepend_scheme": "last"})",
       R"("last" is not implemented)"},
      {"/pre_tokenizer",
       R"({"type": "Metaspace", "replacement": "_", "prepend_scheme": "first", "add_prefix_space": false})",
       "contradicts add_prefix_space"},
      {"/post_processor", R"({"type": "Other"})", R"(post_processor.type: "Other" is not implemented)"},
      {"/post_processor", R"({"type": "TemplateProcessing", "single": []})", "exactly once"},
      {"/post_processor", R"({"type": "BertProcessing", "cls": ["a", 3], "sep": ["b", 1]})",
       "post_processor.cls[1]: expected a whole number from 0 to 2, found 3"},
      {"/decoder", R"({"type": "WordPiece"})", R"(decoder.type: "WordPiece" is not implemented)"},
      {"/decoder", R"({"type": "Strip", "content": " ", "start": 0, "stop": 1})",
       "stop: 1 is not implemented"},
      {"/decoder", R"({"type": "Sequence", "decoders": [{"type": "Fuse"}, {"type": "ByteFallback"}]})",
       "ByteFallback after the tokens are fused"},
  };
  for (const Fault& fault : faults) {
    json file = tiny();
    file[json::json_pointer(fault.place)] = json::parse(fault.value);
    EXPECT_THAT(refusal_of(file.dump()), names(fault.cause));
  }
}

TEST(BrokenTokenizer, IsRefusedForARegexThatIsMalformedOrNotImplemented) {
  std::string many_kinds;
  for (int code = 0x100; code < 0x200; ++code) many_kinds += fmt::format("\\x{{{:x}}}", code);
  const std::vector<std::pair<std::string, std::string>> faults = {
      {"(a", "a ) is missing"},
      {"a)", "closes nothing"},
      {"[a", "a ] is missing"},
      {"*a", "nothing to repeat"},
      {"a\\", "ends too early"},
      {"[b-a]", "runs backwards"},
      {"a{99999}", "too big"},
      {R"(\x{110000})", "names no character"},
      {R"(\p{Tengwar})", R"(\p{Tengwar} is not implemented)"},
      {R"((a)\1)", R"(\1 is not implemented)"},
      {"(?<name>a)", "named groups"},
      {"[[:alpha:]]", "POSIX"},
      {"(?i:é)", "ASCII only"},
      {"(?i:Ss)", R"(the case of "ss")"},
      {std::string(4000, '('), "nests more than"},
      {std::string(9000, 'a'), "longer than"},
      {many_kinds, "more than 128 kinds"},
  };
  for (const auto& [regex, cause] : faults) {
    EXPECT_THAT(refusal_of(splitting_at(regex).dump()),
                AllOf(names(cause), HasSubstr("pre_tokenizer.pattern")));
  }
}

TEST(BrokenTokenizer, IsRefusedWhereverItIsCutShort) {
  const std::string whole = splitting_at("a").dump();
  for (size_t size = 0; size < whole.size(); ++size) {
    EXPECT_THAT(refusal_of(whole.substr(0, size)), names("not valid JSON"));
  }
}

TEST(BrokenTokenizer, IsRefusedForATokenListedTwiceOrEndlessNesting) {
  EXPECT_THAT(refusal_of(R"({"model": {"vocab": {"a": 0, "a": 1}, "merges": []}})"), names("occurs twice"));
  EXPECT_THAT(refusal_of(std::string(100'000, '[')), names("nests more than"));
}

TEST(BrokenTokenizer, IsRefusedWhenMissingWithTheWayToMakeIt) {
  const TempFolder folder;
  EXPECT_THAT(refusal([&] { return Tokenizer::load(folder.path()); }), names("save_pretrained"));
}

TEST(BrokenTokenizer, IsRefusedWhenItsConfigNamesATokenThatItLacks) {
  const TempFolder folder;
  folder.write("tokenizer.json", tiny().dump());
  folder.write("tokenizer_config.json", R"({"eos_token": "</s>"})");
  EXPECT_THAT(refusal([&] { return Tokenizer::load(folder.path()); }),
              HasSubstr(R"(tokenizer_config.json: eos_token: "</s>" is not a token)"));
}

TEST(BrokenTokenizer, IsRefusedOnceATextNeedsItsMissingUnknownToken) {
  json file = tiny();
  file["model"]["unk_token"] = "<unk>";
  const Tokenizer tokenizer = load_text(file.dump());
  EXPECT_EQ(tokenizer.encode("ab"), Tokens{2});
  EXPECT_THAT(refusal([&] { return tokenizer.encode("c"); }), names("model.unk_token"));
}

TEST(BrokenTokenizer, IsRefusedOnceATextNeedsItsMissingUnknownId) {
  const Tokenizer tokenizer = load_text(R"({"model": {"vocab": [["a", -1]]}})");
  EXPECT_EQ(tokenizer.encode("aa"), (Tokens{0, 0}));
  EXPECT_THAT(refusal([&] { return tokenizer.encode("ac"); }), names(R"(no token spells "c")"));
}

TEST(HostileTokenizer, CannotBacktrackWithoutEnd) {
  const Tokenizer tokenizer = load_text(splitting_at("(a|aa)+$").dump());
  EXPECT_THAT(refusal([&] { return tokenizer.encode(std::string(100, 'a') + "b"); }), names("backtracks"));
}

TEST(HostileTokenizer, CannotFillTheMemoryWithReplacements) {
  const json step = {{"type", "Replace"}, {"pattern", {{"String", "a"}}}, {"content", std::string(100, 'a')}};
  json file = tiny();
  file["normalizer"] = {{"type", "Sequence"}, {"normalizers", json(8, step)}};
  file["decoder"] = {{"type", "Sequence"}, {"decoders", json(8, step)}};
  const Tokenizer tokenizer = load_text(file.dump());
  EXPECT_THAT(refusal([&] { return tokenizer.encode("a"); }), names("blow a text up"));
  EXPECT_THAT(refusal([&] { return tokenizer.decode(Tokens{0}); }), names("the decoder adds more than"));
}

}  // namespace
}  // namespace hone::test
