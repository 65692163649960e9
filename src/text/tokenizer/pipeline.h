// The stages of a tokenizer, put together.
#pragma once

#include "base/error.h"
#include "text/tokenizer/added_tokens.h"
#include "text/tokenizer/decoder.h"
#include "text/tokenizer/document.h"
#include "text/tokenizer/model.h"
#include "text/tokenizer/post_processor.h"
#include "text/tokenizer/pre_tokenizer.h"

namespace hone::text {

// The parts of a tokenizer name the field that they refuse. This adds the file.
template <typename Action>
auto blaming(const Path& file, const Action& action) {
  try {
    return action();
  } catch (const InputError& error) {
    refuse("{}: {}", file.string(), error.what());
  }
}

// `file` is a tokenizer.json.
Document read_document(const Path& file, ScoreReading reading);
[[noreturn]] void refuse_missing_document(const Path& file);

class Pipeline {
 public:
  // Takes the vocabulary out of the document. `file` is for the refusals of `encode` and `decode`.
  Pipeline(Path file, Document& document);

  // Without the frame.
  [[nodiscard]] PlacedTokens encode(std::string_view input, bool wants_places) const;

  // `stream` began as a copy of `decoder()`.
  void decode(std::span<const Token> tokens, bool skip_special, Decoder& stream, std::string& out) const;

  [[nodiscard]] std::optional<Token> find(std::string_view spelling) const;
  [[nodiscard]] std::string spelling(Token token) const;

  [[nodiscard]] const Path& file() const { return file_; }
  [[nodiscard]] int64_t size() const { return size_; }
  [[nodiscard]] const Frame& frame() const { return frame_; }
  [[nodiscard]] const Decoder& decoder() const { return decoder_; }

 private:
  struct Encoding;

  Pipeline(Path file, const Field& root, Document& document);

  void encode_normalized(const AlignedText& normal, Encoding& encoding) const;

  Path file_;
  Model model_;
  Normalizer normalizer_;
  PreTokenizer pre_tokenizer_;
  AddedTokens added_;
  int64_t size_;
  Frame frame_;
  Decoder decoder_;
};

}  // namespace hone::text
