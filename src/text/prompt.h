// A caption as the text encoders of diffusion models take it: ids of a fixed length.
#pragma once

#include <string_view>
#include <vector>

#include "base/file.h"
#include "text/tokenizer.h"

namespace hone {

class PromptTokenizer {
 public:
  // Reads the folder of CLIP's or T5's tokenizer, such as a pipeline's `tokenizer_2`. Throws InputError.
  static PromptTokenizer load(const Path& folder);

  struct Encoded {
    std::vector<Token> ids;
    bool was_cut;
  };

  // The ids of transformers' tokenizer(caption, padding="max_length", max_length=length, truncation=True).
  [[nodiscard]] Encoded encode(std::string_view caption, int length) const;

  [[nodiscard]] int model_max_length() const;
};

}  // namespace hone
