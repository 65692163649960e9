#include "text/tokenizer/named_tokens.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <nlohmann/json.hpp>
#include <set>

#include "base/error.h"
#include "text/tokenizer/vocabulary.h"

namespace hone::text {
namespace {

// In the order in which transformers adds them, which gives new tokens their ids.
constexpr std::array<std::string_view, 7> standard_roles{"bos_token", "eos_token", "unk_token", "sep_token",
                                                         "pad_token", "cls_token", "mask_token"};

// A token is written as its spelling, or as an object with any of the flags.
Json token_entry(const Json& token, const std::string& place, bool is_special) {
  const Fields fields(token.is_string() ? Json{{"content", token}} : token, place);
  is_special = is_special || fields.flag("special", false);
  Json entry{{"id", 0U},
             {"content", fields.text("content")},
             {"special", is_special},
             {"normalized", fields.flag("normalized", !is_special)}};
  for (const char* flag : {"single_word", "lstrip", "rstrip"}) entry[flag] = fields.flag(flag, false);
  return entry;
}

std::string place_of(const Fields& file, std::string_view key) {
  return fmt::format("{}: {}", file.place(), key);
}

Fields fields_if_present(const Path& file) {
  return is_present(file) ? Fields::read(file) : Fields(Json::object(), file.string());
}

using TokensById = std::map<int64_t, Json>;

TokensById listed_in_config(const Fields& list) {
  TokensById tokens;
  for (const auto& item : list.json().items()) {
    const std::string& key = item.key();
    int64_t id = 0;
    const auto [end, error] = std::from_chars(key.data(), key.data() + key.size(), id);
    if (error != std::errc() || end != key.data() + key.size()) list.reject(key, "its key must be an id");
    tokens[id] = token_entry(item.value(), place_of(list, key), false);
  }
  return tokens;
}

TokensById listed_in_older_files(const Fields& ids, const std::set<std::string>& special,
                                 const Fields& document) {
  TokensById tokens;
  for (const auto& item : ids.json().items()) {
    tokens[ids.integer(item.key(), 0, id_limit - 1)] =
        token_entry(item.key(), ids.place(), special.contains(item.key()));
  }
  if (const Json* list = document.find("added_tokens")) {
    if (!list->is_array()) document.reject("added_tokens", "it must be a list");
    const std::string place = place_of(document, "added_tokens");
    for (const Json& token : *list)
      tokens[Fields(token, place).integer("id", 0, id_limit - 1)] = token_entry(token, place, false);
  }
  return tokens;
}

// The special tokens that have no standard role: those with a name of their own, and then a list.
void add_extras(const Fields& config, const Fields& map, const std::vector<std::string>& defaults,
                std::vector<Json>& tokens) {
  for (const auto& item : config.json().items()) {
    if (item.key().ends_with("_token") && item.value().is_string() &&
        std::ranges::count(standard_roles, item.key()) == 0)
      tokens.push_back(token_entry(item.value(), config.place(), true));
  }
  for (const Fields* file : {&config, &map}) {
    for (const char* key : {"extra_special_tokens", "additional_special_tokens"}) {
      const Json* extras = file->find(key);
      if (extras == nullptr) continue;
      if (!extras->is_structured()) file->reject(key, "it must be a list of tokens");
      for (const Json& token : *extras) tokens.push_back(token_entry(token, place_of(*file, key), true));
      if (extras->is_array()) return;
    }
  }
  for (const std::string& spelling : defaults) tokens.push_back(token_entry(spelling, config.place(), true));
}

}  // namespace

NamedTokens read_named_tokens(const Path& folder, const Fields& config, const Fields& document,
                              const Roles& default_roles, const std::vector<std::string>& default_extras) {
  // A config of the newer kind lists the added tokens, and the other files then have no say.
  const bool is_newer = config.has("added_tokens_decoder");
  const Fields map =
      is_newer ? Fields(Json::object(), "") : fields_if_present(folder / "special_tokens_map.json");

  NamedTokens named{.added = std::make_shared<Json>(Json::array())};
  std::vector<Json> special;
  for (const std::string_view role : standard_roles) {
    const Fields& file = map.has(role) || map.is_null(role) ? map : config;
    const auto fallback = default_roles.find(std::string(role));
    if (file.has(role)) {
      special.push_back(token_entry(*file.find(role), place_of(file, role), true));
    } else if (fallback != default_roles.end() && !file.is_null(role)) {
      special.push_back(token_entry(fallback->second, file.place(), true));
    } else {
      continue;
    }
    named.roles[std::string(role)] = special.back()["content"].get<std::string>();
  }
  add_extras(config, map, default_extras, special);

  std::set<std::string> spellings;
  for (const Json& token : special) spellings.insert(token["content"].get<std::string>());
  const TokensById listed =
      is_newer ? listed_in_config(config.object("added_tokens_decoder"))
               : listed_in_older_files(fields_if_present(folder / "added_tokens.json"), spellings, document);
  for (const auto& [id, token] : listed) {
    named.added->push_back(token);
    spellings.erase(token["content"].get<std::string>());
  }
  // A listed token keeps its flags. Of two others that are spelt alike, the later has its way.
  for (const Json& token : special) {
    if (spellings.contains(token["content"].get<std::string>())) named.added->push_back(token);
  }
  return named;
}

}  // namespace hone::text
