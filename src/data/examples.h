// Rows as the model sees them: tokens, and which of them it is taught to predict.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "data/rows.h"
#include "text/chat.h"

namespace hone {

struct Image;

// A file's bytes, or the pixels.
using RowImage = std::variant<std::string_view, const Image*>;

// The positions [begin, end) of an example. None holds the first token, which nothing predicts.
struct TargetRun {
  int32_t begin;
  int32_t end;
};

// An example that lies elsewhere.
struct ExampleView {
  std::span<const Token> tokens;
  std::span<const TargetRun> runs;
  int64_t number = 0;              // in the run's data; it keys dropout, whatever the batch
  std::vector<RowImage> pictures;  // one for each image token

  [[nodiscard]] int64_t size() const { return std::ssize(tokens); }
  [[nodiscard]] int64_t targets() const;
  [[nodiscard]] std::vector<Token> labels() const;  // not shifted, as transformers takes them
};

// What goes through the model at once.
using Batch = std::vector<ExampleView>;

struct Example {
  std::vector<Token> tokens;
  std::vector<TargetRun> runs;
  int64_t tokens_cut = 0;
  Omissions omissions;
  std::vector<std::string> pictures;  // their files

  [[nodiscard]] int64_t size() const { return std::ssize(tokens); }
  [[nodiscard]] ExampleView view(int64_t number = 0) const {
    return {tokens, runs, number, {pictures.begin(), pictures.end()}};
  }
};

// With the special tokens that the tokenizer adds, each once even if the text spells it out too.
std::vector<Token> encode_text(const Tokenizer& tokenizer, std::string_view text);

// The messages as the template takes them. The default one knows nothing of parts.
Json messages_for(const ChatTemplate& chat, const Json& messages, const Tokenizer& tokenizer,
                  Token image_token);

struct ExampleMaker {
  Tokenizer tokenizer;
  std::optional<ChatTemplate> chat;
  std::string chat_fault;  // why there is none; rows that need none do not care
  int64_t max_length = 0;
  bool train_on_prompt = false;
  bool splits_text = false;  // or else it is cut
  bool splits_documents = true;
  std::optional<Token> end_token;     // appended to a text that lacks it, before the text is cut
  std::optional<int64_t> vocabulary;  // the model's; a token beyond it is an InputError
  std::optional<Token> image_token;   // of a model that sees; it is never a target
  int64_t max_images = 0;

  // One example, or the pieces of a long row in which every token is a target. The caller adds
  // the first of the row's pictures, one for each image token that is left.
  [[nodiscard]] std::vector<Example> make(Row row) const;

  // All that the examples depend on, besides the row and tokenizer.json.
  [[nodiscard]] std::string fingerprint() const;
};

}  // namespace hone
