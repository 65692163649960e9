// From a record of a data file to a row: its form is told by its columns. docs/data.md lists the forms.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/json.h"
#include "text/tokenizer.h"

namespace hone {

class Record;

constexpr Token no_label = -100;

struct TextRow {
  std::optional<std::string> prompt;
  std::string text;  // what follows the prompt, if there is one
};

// In OpenAI's form, whatever form it came in.
struct ChatRow {
  std::shared_ptr<const Json> messages;
  std::shared_ptr<const Json> tools;      // or none
  std::shared_ptr<const Json> variables;  // or none
  size_t first_target = 0;                // earlier messages are a prompt
  std::vector<size_t> unlearnt;           // answers that are blank, or have no weight
};

struct TokenRow {
  std::vector<Token> ids;
  std::vector<uint8_t> is_target;  // empty if all are
};

enum class RowKind : uint8_t { text, completion, chat_completion, alpaca, messages, ids, megatron, bad };

struct Row {
  RowKind kind;
  std::variant<TextRow, ChatRow, TokenRow> content;
  std::shared_ptr<const Json> pictures;  // a list of their cells, or none
};

// From a column's usual name, such as "prompt", to the name that it has in the files.
using ColumnNames = std::map<std::string, std::string>;

class RowParser {
 public:
  // Naming the columns of a form also chooses that form. A usual name that no form has is an InputError.
  explicit RowParser(ColumnNames renamed = {}, bool sees = false);

  // Those that it looks at, for a RecordReader.
  [[nodiscard]] std::vector<std::string> columns() const;

  // Nothing for a blank row. A bad one is an InputError that starts with the record's place. The
  // columns that the record has are taken out of `unmet`.
  [[nodiscard]] std::optional<Row> parse(const Record& record, ColumnNames* unmet = nullptr) const;

 private:
  ColumnNames renamed_;
  bool sees_;  // the model, so that rows may have pictures
};

}  // namespace hone
