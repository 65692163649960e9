// Usage: print_tokens FOLDER TEXTS [LENGTH...]. TEXTS is a JSON list. Prints a line of JSON for each text:
// its ids and what they decode to or, given lengths, its ids as a caption and whether it was cut, for each
// length.
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/json.h"
#include "text/prompt.h"

int main(int count, char** arguments) {  // NOLINT(bugprone-exception-escape): a test reads the message
  using namespace hone;
  if (count < 3) return 2;
  const auto texts = parse_json(read_file(arguments[2]), arguments[2]).get<std::vector<std::string>>();
  if (count == 3) {
    const Tokenizer tokenizer = Tokenizer::load(arguments[1]);
    for (const std::string& text : texts) {
      const std::vector<Token> ids = tokenizer.encode(text);
      fmt::print("{}\n", json_line(Json::array({ids, tokenizer.decode(ids)})));
    }
    return 0;
  }
  const PromptTokenizer tokenizer = PromptTokenizer::load(arguments[1]);
  for (int i = 3; i < count; ++i) {
    for (const std::string& text : texts) {
      const PromptTokenizer::Encoded encoded = tokenizer.encode(text, std::stoi(arguments[i]));
      fmt::print("{}\n", json_line(Json::array({encoded.ids, encoded.was_cut})));
    }
  }
}
