// The third stage of encoding, from a word to its tokens.
#pragma once

#include <variant>

#include "text/tokenizer/bpe.h"
#include "text/tokenizer/document.h"
#include "text/tokenizer/unigram.h"

namespace hone::text {

class Model {
 public:
  // Memory that one word leaves to the next.
  struct Workspace {
    Bpe::Workspace bpe;
    Unigram::Workspace unigram;
    std::span<const uint32_t> starts;  // where in the last word each of its tokens begins
  };

  // Takes the vocabulary out of the document.
  Model(const Field& model, Document& document);

  [[nodiscard]] const Vocabulary& vocabulary() const;

  // Appends the word's tokens.
  void encode(std::string_view word, Workspace& workspace, std::vector<Token>& tokens) const;

 private:
  std::variant<Bpe, Unigram> kind_;
};

}  // namespace hone::text
