// The input is a tokenizer.json, a zero byte and a text. In place of the first, there may be the files of a
// caption's tokenizer, parted by the byte 1: its config, and then tokenizer.json or vocab.json and
// merges.txt.
#include <map>

#include "fuzz/fuzz.h"
#include "text/prompt.h"
#include "text/tokenizer.h"

namespace hone::fuzz {
namespace {

// Loading takes far longer than encoding, and many mutations change only the text.
const Tokenizer& load(std::string_view json) {
  static std::map<std::string, Tokenizer, std::less<>> loaded;
  if (const auto found = loaded.find(json); found != loaded.end()) return found->second;
  if (loaded.size() == 64) loaded.clear();
  scratch_file("tokenizer_config.json", "{}");
  return loaded.emplace(json, Tokenizer::load(scratch_file("tokenizer.json", json))).first->second;
}

void try_caption(std::string_view files, std::string_view text) {
  const auto take = [&] {
    const std::string_view file = files.substr(0, files.find('\1'));
    files.remove_prefix(std::min(files.size(), file.size() + 1));
    return file;
  };
  const Path folder = scratch_file("tokenizer_config.json", take()).parent_path();
  std::filesystem::remove(folder / "tokenizer.json");
  const std::string_view vocabulary = take();
  scratch_file(files.empty() ? "tokenizer.json" : "vocab.json", vocabulary);
  scratch_file("merges.txt", files);
  expect(PromptTokenizer::load(folder).encode(text, 9).ids.size() == 9, "a caption of the length asked for");
}

}  // namespace

void try_input(std::string_view input) {
  const std::string_view json = input.substr(0, input.find('\0'));
  const std::string_view text = input.substr(std::min(input.size(), json.size() + 1));
  if (json.find('\1') != std::string_view::npos) {
    try_caption(json, text);
    return;
  }
  const Tokenizer& tokenizer = load(json);

  std::vector<Token> any_ids;
  for (const char byte : text) any_ids.push_back(static_cast<uint8_t>(byte));
  StreamDecoder stream(tokenizer, {});
  for (const Token id : any_ids) stream.push(id);
  stream.finish();

  const PlacedTokens placed = tokenizer.encode_with_places(text);
  expect(placed.ids == tokenizer.encode(text, false), "the same ids with and without places");
  expect(placed.places.size() == placed.ids.size(), "a place for each id");
  for (const TokenPlace place : placed.places)
    expect(place.begin < place.end && place.end <= text.size(), "places inside the text");
  const std::vector<Token> ids = tokenizer.encode(text);
  for (const Token id : ids) expect(id >= 0 && id < tokenizer.size(), "ids inside the vocabulary");
  static_cast<void>(tokenizer.decode(ids));
}

}  // namespace hone::fuzz
