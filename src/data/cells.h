// The columns of a record, under the names that users and popular data sets give them.
#pragma once

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/words.h"
#include "data/messages.h"
#include "data/rows.h"
#include "formats/records.h"

namespace hone {

// The columns that an option may rename.
constexpr auto main_columns =
    std::to_array<std::string_view>({"text", "prompt", "completion", "instruction", "input", "output",
                                     "history", "messages", "system", "tools", "input_ids", "labels"});

// And those that it may for a model that sees.
constexpr auto image_columns = std::to_array<std::string_view>({"image", "images"});

// What Dolly, OpenOrca and OpenAI's older files call a column.
struct Synonym {
  std::string_view usual;
  std::string_view name;
};

constexpr auto synonyms = std::to_array<Synonym>({{"instruction", "question"},
                                                  {"input", "context"},
                                                  {"output", "response"},
                                                  {"system", "system_prompt"},
                                                  {"tools", "functions"}});

// A record's values by their usual names. One that is null counts as absent. Taking one moves it out of the
// record.
class Cells {
 public:
  Cells(Json& record, const ColumnNames& renamed, RecordFormat format = RecordFormat::json, bool sees = false)
      : members_(record.get_ref<Json::object_t&>()), renamed_(renamed), format_(format), sees_(sees) {}

  [[nodiscard]] bool may_have_pictures() const { return sees_; }
  [[nodiscard]] bool are_from(RecordFormat format) const { return format_ == format; }

  [[nodiscard]] bool is_renamed(std::initializer_list<std::string_view> usual) const {
    return std::ranges::any_of(renamed_,
                               [&](const auto& name) { return std::ranges::count(usual, name.first); });
  }

  // The column's name in the file.
  [[nodiscard]] std::string_view name(std::string_view usual) const {
    for (const auto& [from, to] : renamed_) {
      if (from == usual) return to;
    }
    const auto* synonym = std::ranges::find(synonyms, usual, &Synonym::usual);
    if (synonym == synonyms.end()) return usual;
    const Json* own = member(usual);
    const Json* other = member(synonym->name);
    if (other == nullptr || (other->is_structured() && usual != "tools")) return usual;
    return own == nullptr || (own->is_null() && !other->is_null()) ? synonym->name : usual;
  }

  [[nodiscard]] bool has_synonym(std::string_view usual) const {
    return !is_renamed({usual}) && name(usual) != usual;
  }

  // A column that stands in for another is not also itself.
  [[nodiscard]] Json* find(std::string_view usual) const {
    const std::string_view key = name(usual);
    const auto is_taken = [&](const auto& entry) { return entry.second == key; };
    if (!is_renamed({usual}) && std::ranges::any_of(renamed_, is_taken)) return nullptr;
    return member(key);
  }

  [[nodiscard]] bool has(std::string_view usual) const {
    const Json* value = find(usual);
    return value != nullptr && !value->is_null();
  }

  // Has it, and not as an empty cell or list.
  [[nodiscard]] bool is_filled(std::string_view usual) const { return has(usual) && !is_blank(*find(usual)); }

  [[nodiscard]] Json take(std::string_view usual) const {
    if (!has(usual)) reject(usual, "this form of row needs it");
    return std::move(*find(usual));
  }

  // A whole text that is a number is more likely the wrong column.
  [[nodiscard]] std::string take_text(std::string_view usual) const {
    if (usual != "text" && has(usual) && find(usual)->is_number_integer()) return json_line(*find(usual));
    if (!has(usual) || !find(usual)->is_string()) reject(usual, "it must be a string");
    return std::move(find(usual)->get_ref<std::string&>());
  }

  [[noreturn]] void reject(std::string_view usual, std::string_view why) const {
    const std::string quoted = fmt::format("\"{}\"", name(usual));
    if (const Json* value = find(usual)) reject_value(quoted, *value, why);
    refuse("{} is missing; the row has {}\n  --dataset_columns {}=NAME takes another column for it.", quoted,
           listed(), usual);
  }

  [[nodiscard]] std::string listed() const {
    constexpr size_t most = 12;
    std::vector<std::string> names;
    for (const auto& member : members_) {
      if (names.size() < most) names.push_back(json_excerpt(member.first));
    }
    if (members_.size() > most) names.emplace_back("more");
    return names.empty() ? "no columns" : list_of(names);
  }

  // What a spreadsheet leaves between and below its rows.
  [[nodiscard]] bool is_blank() const {
    const auto is_blank_member = [](const auto& member) { return is_blank(member.second); };
    const auto is_known = [&](std::string_view usual) { return find(usual) != nullptr; };
    return std::ranges::all_of(members_, is_blank_member) &&
           std::ranges::count_if(main_columns, is_known) > 1;
  }

 private:
  [[nodiscard]] Json* member(std::string_view name) const {
    for (auto& [key, value] : members_) {
      if (key == name) return &value;
    }
    return nullptr;
  }

  static bool is_blank(const Json& value) {
    return value.is_string() ? value.get_ref<const std::string&>().empty() : value.empty();
  }

  Json::object_t& members_;
  const ColumnNames& renamed_;
  RecordFormat format_;
  bool sees_;
};

}  // namespace hone
