// The tokens that transformers adds to a vocabulary, from the files that lie beside it.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/fields.h"

namespace hone::text {

// From a role, such as "pad_token", to the spelling of its token.
using Roles = std::map<std::string, std::string>;

struct NamedTokens {
  Roles roles;
  std::shared_ptr<Json> added;  // in the form of tokenizer.json's added_tokens
};

// `config` is the folder's tokenizer_config.json, and `document` its tokenizer.json or an empty object. The
// defaults are those of the tokenizer's class: for the roles, and for the special tokens that have none.
NamedTokens read_named_tokens(const Path& folder, const Fields& config, const Fields& document,
                              const Roles& default_roles, const std::vector<std::string>& default_extras);

}  // namespace hone::text
