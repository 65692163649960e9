// The last stage of encoding. For a single text, all that a post-processor does to the ids is to frame them.
#pragma once

#include <span>
#include <vector>

#include "text/tokenizer.h"
#include "text/tokenizer/field.h"

namespace hone::text {

struct Frame {
  std::vector<Token> before;
  std::vector<Token> after;

  [[nodiscard]] std::vector<Token> around(std::span<const Token> ids) const;
};

// Refuses ids from `id_end` up.
Frame read_post_processor(const Field& field, int64_t id_end);

}  // namespace hone::text
