#include "data/rows.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/words.h"
#include "data/cells.h"
#include "data/image_parts.h"
#include "data/messages.h"
#include "formats/records.h"

namespace hone {
namespace {

constexpr auto mask_columns =
    std::to_array<std::string_view>({"completion_mask", "assistant_masks", "loss_mask"});

constexpr auto other_columns =
    std::to_array<std::string_view>({"conversations", "conversation", "chat_template_kwargs",
                                     "attention_mask", "seq_lengths", "chosen", "rejected", "label"});

// Parquet's images are not read, so nothing shows which of its rows have one.
void refuse_images(const Cells& cells) {
  if (cells.may_have_pictures()) return;
  for (const std::string_view media : image_columns) {
    if (cells.is_filled(media)) cells.reject(media, "a text model cannot take images");
    if (cells.are_from(RecordFormat::parquet) && cells.find(media) != nullptr)
      refuse(
          "the file has an \"{}\" column, but a text model cannot take images\n  Remove it if no row needs "
          "it.",
          media);
  }
}

std::shared_ptr<const Json> pictures_of(const Cells& cells, Json* messages = nullptr) {
  return cells.may_have_pictures() ? std::make_shared<Json>(take_pictures(cells, messages)) : nullptr;
}

Json messages_of(const Cells& cells, std::string_view usual) {
  return clean_messages(cells.take(usual), cells.name(usual), cells.may_have_pictures());
}

bool is_learnt(const Json& answer) {
  if (const auto weight = answer.find("weight"); weight != answer.end() && *weight != 1) {
    if (*weight != 0) reject_value("a message's \"weight\"", *weight, "only 0 and 1 are implemented");
    return false;
  }
  return answer.contains("tool_calls") || answer["content"].is_array() ||
         !says_nothing(answer["content"].get_ref<const std::string&>());
}

Row chat_row(RowKind kind, const Cells& cells, Json messages, size_t first_target = 0) {
  refuse_images(cells);
  const auto pictures = pictures_of(cells, &messages);
  ChatRow row{.first_target = first_target};
  if (cells.is_filled("system")) {
    Json system = make_message("system", cells.take_text("system"));
    if (messages[0]["role"] != "system") {
      messages.insert(messages.begin(), std::move(system));
      ++row.first_target;
    } else if (messages[0]["content"] != system["content"]) {
      refuse("the row has a \"{}\" column, and a system message that differs from it", cells.name("system"));
    }
  }
  for (size_t i = 0; i < messages.size(); ++i) {
    if (messages[i]["role"] == "assistant" && !is_learnt(messages[i])) row.unlearnt.push_back(i);
  }
  row.messages = std::make_shared<Json>(std::move(messages));
  if (cells.is_filled("tools")) {
    const std::string_view name = cells.name("tools");
    Json tools = clean_tools(cells.take("tools"), name, cells.are_from(RecordFormat::parquet));
    if (name == "functions") tools = wrapped_tools(std::move(tools));
    if (!tools.empty()) row.tools = std::make_shared<Json>(std::move(tools));
  }
  if (constexpr std::string_view name = "chat_template_kwargs"; cells.is_filled(name)) {
    const Json given = unquoted(cells.take(name), name);
    if (!given.is_object()) reject_value(name, given, "it must be an object");
    Json variables = Json::object();
    variables.merge_patch(given);  // which leaves out the nulls
    row.variables = std::make_shared<Json>(std::move(variables));
  }
  return {kind, std::move(row), pictures};
}

Row read_text(const Cells& cells) {
  return {RowKind::text, TextRow{{}, cells.take_text("text")}, pictures_of(cells)};
}

Row read_completion(const Cells& cells) {
  const auto is_list = [&](std::string_view usual) {
    if (!cells.has(usual)) return false;
    const Json& value = *cells.find(usual);
    return value.is_array() ||
           (cells.are_from(RecordFormat::table) && spells_messages(value.get_ref<const std::string&>()));
  };
  if (!is_list("prompt") && !is_list("completion")) {
    refuse_images(cells);
    for (const std::string_view extra : {"system", "tools"}) {
      if (!cells.is_filled(extra)) continue;
      refuse(
          "the row has a \"{}\" column, for which a plain prompt has no place\n  To train it as a "
          "conversation, give --dataset_columns instruction={} output={}.",
          cells.name(extra), cells.name("prompt"), cells.name("completion"));
    }
    return {RowKind::completion, TextRow{cells.take_text("prompt"), cells.take_text("completion")},
            pictures_of(cells)};
  }
  const auto messages_in = [&](std::string_view usual, std::string_view role) {
    return is_list(usual) ? messages_of(cells, usual)
                          : Json::array({make_message(role, cells.take_text(usual))});
  };
  Json messages = messages_in("prompt", "user");
  const size_t first_target = messages.size();
  Json completion = messages_in("completion", "assistant");
  // Preference sets repeat the prompt at the start of each answer.
  const bool repeats =
      completion.size() > first_target && std::equal(messages.begin(), messages.end(), completion.begin());
  if (repeats) messages.clear();
  for (Json& message : completion) messages.push_back(std::move(message));
  return chat_row(RowKind::chat_completion, cells, std::move(messages), first_target);
}

Row read_alpaca(const Cells& cells) {
  Json messages = Json::array();
  if (cells.is_filled("history")) {
    for (const Json& turn : unquoted(cells.take("history"), cells.name("history"))) {
      if (!turn.is_array() || turn.size() != 2 || !turn[0].is_string() || !turn[1].is_string())
        reject_value("a turn of the history", turn, "it must be a question and its answer");
      messages.push_back(make_message("user", turn[0]));
      messages.push_back(make_message("assistant", turn[1]));
    }
  }
  std::string question = cells.take_text("instruction");
  if (cells.is_filled("input")) question += (question.empty() ? "" : "\n\n") + cells.take_text("input");
  messages.push_back(make_message("user", std::move(question)));
  messages.push_back(make_message("assistant", cells.take_text("output")));
  return chat_row(RowKind::alpaca, cells, std::move(messages));
}

Row read_messages(const Cells& cells, std::string_view usual) {
  return chat_row(RowKind::messages, cells, messages_of(cells, usual));
}

std::vector<Token> take_numbers(const Cells& cells, std::string_view usual, int64_t least, int64_t most,
                                std::optional<size_t> count = {}) {
  const std::string_view name = cells.name(usual);
  const Json list = unquoted(cells.take(usual), name);
  if (!list.is_array()) reject_value(fmt::format("\"{}\"", name), list, "it must be a list of whole numbers");
  if (count && list.size() != *count)
    refuse(R"("{}" has {} values, but "{}" has {})", name, list.size(), cells.name("input_ids"), *count);
  std::vector<Token> numbers;
  numbers.reserve(list.size());
  for (const Json& item : list) {
    const bool is_whole = item.is_number_integer() || (most == 1 && item.is_boolean());
    const double value = item == true ? 1 : item.is_number() ? item.get<double>() : 0;
    if (!is_whole || value < static_cast<double>(least) || value > static_cast<double>(most)) {
      reject_value(fmt::format("{}[{}]", name, numbers.size()), item,
                   fmt::format("it must be a whole number from {} to {}", least, most));
    }
    numbers.push_back(static_cast<Token>(value));
  }
  return numbers;
}

Row read_ids(const Cells& cells) {
  if (cells.is_filled("seq_lengths"))
    cells.reject("seq_lengths",
                 "rows that are already packed are not read\n  Give them unpacked, with --packing.");
  const std::vector<Token> ids = take_numbers(cells, "input_ids", 0, INT32_MAX);
  const auto mask_in = [&](std::string_view usual) {
    return cells.has(usual) ? take_numbers(cells, usual, 0, 1, ids.size())
                            : std::vector<Token>(ids.size(), 1);
  };
  std::vector<Token> labels =
      cells.has("labels") ? take_numbers(cells, "labels", no_label, INT32_MAX, ids.size()) : ids;
  for (const std::string_view column : mask_columns) {
    const std::vector<Token> mask = mask_in(column);
    for (size_t i = 0; i < ids.size(); ++i) labels[i] = mask[i] == 0 ? no_label : labels[i];
  }
  const std::vector<Token> is_real = mask_in("attention_mask");
  TokenRow row;
  for (size_t i = 0; i < ids.size(); ++i) {
    if (is_real[i] == 0) continue;
    if (labels[i] != no_label && labels[i] != ids[i]) {
      refuse(
          "{}[{}] is {}, but the token there is {}\n  Labels are not shifted: each is its own token, or "
          "-100.",
          cells.name("labels"), i, labels[i], ids[i]);
    }
    row.ids.push_back(ids[i]);
    row.is_target.push_back(labels[i] != no_label ? 1 : 0);
  }
  return {RowKind::ids, std::move(row), pictures_of(cells)};
}

struct Form {
  std::string_view first;   // the columns that show it
  std::string_view second;  // or none
  Row (*read)(const Cells&);

  [[nodiscard]] bool fits(const Cells& cells) const {
    return cells.has(first) && (second.empty() || cells.has(second));
  }
  [[nodiscard]] bool needs_synonym(const Cells& cells) const {
    return cells.has_synonym(first) || cells.has_synonym(second);
  }
  [[nodiscard]] bool is_hinted(const Cells& cells) const {
    const auto is_there = [&](std::string_view usual) {
      return cells.find(usual) != nullptr && !cells.has_synonym(usual);
    };
    return is_there(first) || (!second.empty() && is_there(second));
  }
  [[nodiscard]] bool lacks_answer(const Cells& cells) const {
    return !second.empty() && cells.is_filled(first) && cells.find(second) != nullptr && !cells.has(second);
  }
  [[nodiscard]] std::string option(const Cells& cells) const {
    if (first == "text") return "--dataset_text_field text";
    if (first.starts_with("conversation")) return fmt::format("--dataset_columns messages={}", first);
    return fmt::format("--dataset_columns {}={}", first, cells.name(first));
  }
};

constexpr auto forms = std::to_array<Form>(
    {{"input_ids", "", read_ids},
     {"messages", "", [](const Cells& cells) { return read_messages(cells, "messages"); }},
     {"conversations", "", [](const Cells& cells) { return read_messages(cells, "conversations"); }},
     {"conversation", "", [](const Cells& cells) { return read_messages(cells, "conversation"); }},
     {"prompt", "completion", read_completion},
     {"instruction", "output", read_alpaca},
     {"text", "", read_text}});

// Many sets, Alpaca's own among them, add a "text" in which the other columns are put together.
bool text_repeats(const Form& form, const Cells& cells) {
  const Json* answer = cells.find(form.second.empty() ? form.first : form.second);
  if (answer->is_array() && !answer->empty()) answer = &answer->back();
  if (answer->is_object()) {
    const char* key = answer->contains("value") ? "value" : "content";
    if (answer->contains(key)) answer = &answer->at(key);
  }
  const Json& text = *cells.find("text");
  if (!answer->is_string() || !text.is_string()) return false;
  std::string_view words = answer->get_ref<const std::string&>();
  words.remove_prefix(std::min(words.find_first_not_of(" \t\r\n"), words.size()));
  words = words.substr(0, std::min<size_t>(words.find_last_not_of(" \t\r\n") + 1, 200));
  return text.get_ref<const std::string&>().find(words) != std::string::npos;
}

void refuse_preferences(const Cells& cells) {
  if (cells.has("chosen") && cells.has("rejected")) {
    refuse(
        "the row has \"chosen\" and \"rejected\", but training on preferences is not implemented\n  To learn "
        "the chosen answers alone, give --dataset_columns {}=chosen.",
        cells.has("prompt")                ? "completion"
        : cells.find("chosen")->is_array() ? "messages"
                                           : "text");
  }
}

// Beside a column of another name, a label of 0 is more likely the number of a class.
void refuse_bad_answer(const Cells& cells, const Form& form) {
  if (form.second.empty() || !cells.has("label")) return;
  const Json& label = *cells.find("label");
  const std::string word = label.is_string() ? label.get<std::string>() : json_line(label);
  const bool is_zero = word == "0" || word == "0.0";
  if (records::same_name(word, "false") || (is_zero && cells.name(form.second) == "completion")) {
    refuse(
        "the row's \"label\" is false, but training on preferences is not implemented\n  To learn the good "
        "answers alone, give --skip_bad_rows.");
  }
}

const Form& form_of(const Cells& cells) {
  for (const Form& form : forms) {
    if (cells.is_renamed({form.first, form.second})) return form;
  }
  refuse_preferences(cells);
  const Form* found = nullptr;
  const Form* hinted = nullptr;
  for (const Form& form : forms) {
    if (hinted != nullptr && form.needs_synonym(cells)) continue;
    if (hinted == nullptr && form.is_hinted(cells)) hinted = &form;
    if (!form.fits(cells)) continue;
    if (found == nullptr || (cells.is_filled(form.first) && !cells.is_filled(found->first))) {
      found = &form;
    } else if (cells.is_filled(form.first) && !(form.first == "text" && text_repeats(*found, cells))) {
      refuse("the row could be read by its \"{}\" or by its \"{}\"\n  Choose with {} or {}.", found->first,
             form.first, found->option(cells), form.option(cells));
    }
  }
  // A form that does not fit will say what it lacks. A "text" must not stand in for an answer that is null.
  for (const Form& form : forms) {
    if ((found == nullptr || found->first == "text") && form.lacks_answer(cells)) return form;
  }
  if (found != nullptr) return *found;
  if (hinted != nullptr) return *hinted;
  refuse(
      "the row has {}, which is no known form\n  Rows have text; prompt and completion; instruction and "
      "output; messages; conversations; or input_ids.\n  Name other columns with --dataset_text_field NAME; "
      "with --dataset_columns instruction=NAME output=NAME\n  for a conversation; or with --dataset_columns "
      "prompt=NAME completion=NAME for plain text.",
      cells.listed());
}

}  // namespace

RowParser::RowParser(ColumnNames renamed, bool sees) : renamed_(std::move(renamed)), sees_(sees) {
  for (const auto& [usual, name] : renamed_) {
    if (std::ranges::count(main_columns, usual) > 0 || (sees && std::ranges::count(image_columns, usual) > 0))
      continue;
    refuse(
        "--dataset_columns: \"{}\" is not a column that hone reads\n  Write USUAL=YOURS, where USUAL is {}.",
        usual, list_of({main_columns.begin(), main_columns.end()}, "or"));
  }
  Json none = Json::object();
  const Cells cells(none, renamed_);
  const auto is_chosen = [&](const Form& form) { return cells.is_renamed({form.first, form.second}); };
  if (std::ranges::count_if(forms, is_chosen) > 1) {
    refuse(
        "the options name columns of more than one form of row\n  Name text; or prompt and completion; or "
        "instruction and output; or messages; or input_ids.");
  }
}

// A key takes the spelling that the user gave, even if a usual name differs from that only in case.
std::vector<std::string> RowParser::columns() const {
  std::vector<std::string> names;
  const auto add = [&](std::string_view name) {
    if (std::ranges::none_of(names, std::bind_front(records::same_name, name))) names.emplace_back(name);
  };
  for (const auto& [usual, name] : renamed_) add(name);
  std::ranges::for_each(main_columns, add);
  if (sees_) std::ranges::for_each(image_columns, add);
  std::ranges::for_each(other_columns, add);
  std::ranges::for_each(mask_columns, add);
  std::ranges::for_each(synonyms, add, &Synonym::name);
  return names;
}

std::optional<Row> RowParser::parse(const Record& record, ColumnNames* unmet) const {
  Json value = record.parse();
  if (unmet != nullptr)
    std::erase_if(*unmet, [&](const auto& name) { return value.is_string() || value.contains(name.second); });
  try {
    if (value.is_string()) return Row{RowKind::text, TextRow{{}, std::move(value.get_ref<std::string&>())}};
    if (!value.is_object()) reject_value("the row", value, "it must be an object");
    const Cells cells(value, renamed_, record.format(), sees_);
    if (cells.is_blank()) return std::nullopt;
    const Form& form = form_of(cells);
    refuse_bad_answer(cells, form);
    return form.read(cells);
  } catch (const InputError& error) {
    refuse("{}: {}", record.place(), error.what());
  }
}

}  // namespace hone
