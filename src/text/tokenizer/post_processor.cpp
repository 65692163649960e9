#include "text/tokenizer/post_processor.h"

namespace hone::text {
namespace {

Frame read_template(const Field& step, int64_t id_end) {
  Frame frame;
  int texts = 0;
  for (const Field& piece : step["single"].items()) {
    if (!piece["Sequence"].is_null()) {
      if (piece["Sequence"]["id"].string() != "A") piece["Sequence"]["id"].refuse_as_unknown("A");
      ++texts;
      continue;
    }
    const std::string& name = piece["SpecialToken"]["id"].string();
    for (const Field& id : step["special_tokens"][name]["ids"].items()) {
      (texts == 0 ? frame.before : frame.after).push_back(id.integer_below(id_end));
    }
  }
  if (texts != 1) step["single"].refuse("expected the text, $A, exactly once");
  return frame;
}

Token read_named_id(const Field& pair, int64_t id_end) {
  const std::vector<Field> items = pair.items();
  if (items.size() != 2) pair.refuse("expected a token and its id");
  return items[1].integer_below(id_end);
}

Frame read_frame(const Field& step, int64_t id_end) {
  const std::string& type = step["type"].string();
  if (type == "TemplateProcessing") return read_template(step, id_end);
  if (type == "RobertaProcessing" || type == "BertProcessing") {
    return {{read_named_id(step["cls"], id_end)}, {read_named_id(step["sep"], id_end)}};
  }
  step["type"].refuse_as_unknown(
      "ByteLevel, TemplateProcessing, RobertaProcessing, BertProcessing, Sequence");
}

}  // namespace

std::vector<Token> Frame::around(std::span<const Token> ids) const {
  std::vector<Token> all = before;
  all.insert(all.end(), ids.begin(), ids.end());
  all.insert(all.end(), after.begin(), after.end());
  return all;
}

Frame read_post_processor(const Field& field, int64_t id_end) {
  std::optional<Frame> frame;
  for (const Field& step : field.steps("processors")) {
    if (step["type"].string() == "ByteLevel") continue;  // it changes offsets alone
    if (frame) step.refuse("a second step that adds tokens is not implemented");
    frame = read_frame(step, id_end);
  }
  return frame.value_or(Frame());
}

}  // namespace hone::text
