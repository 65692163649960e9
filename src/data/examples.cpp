#include "data/examples.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/units.h"
#include "data/image_parts.h"
#include "data/messages.h"

namespace hone {
namespace {

std::vector<TargetRun> run_from(int64_t first, int64_t size) {
  first = std::max<int64_t>(first, 1);
  if (first >= size) return {};
  return {{static_cast<int32_t>(first), static_cast<int32_t>(size)}};
}

std::vector<TargetRun> runs_in(std::span<const uint8_t> is_target) {
  std::vector<TargetRun> runs;
  for (int32_t i = 1; i < std::ssize(is_target); ++i) {
    if (is_target[i] == 0) continue;
    if (runs.empty() || runs.back().end < i) runs.push_back({i, i});
    ++runs.back().end;
  }
  return runs;
}

// Many templates leave white space after their end token.
bool has_end(const Tokenizer& tokenizer, Token end, std::string_view text, std::span<const Token> tokens) {
  if (!tokens.empty() && tokens.back() == end) return true;
  const std::string_view trimmed = text.substr(0, text.find_last_not_of(" \t\r\n") + 1);
  if (trimmed.size() == text.size()) return false;
  const std::string spelling = tokenizer.spelling(end);
  return !spelling.empty() && trimmed.ends_with(spelling);
}

// The prompt and the completion are tokenized as one text, since that is what the model will meet, and a
// token that spans the two is a target. A blank cell must not teach the model to say nothing.
Example whole_example(const ExampleMaker& maker, TextRow& row) {
  const Tokenizer& tokenizer = maker.tokenizer;
  const bool skips_prompt = row.prompt && !maker.train_on_prompt;
  const bool is_empty = says_nothing(row.text) && (skips_prompt || says_nothing(row.prompt.value_or("")));
  if (row.prompt) row.text.insert(0, *row.prompt);
  Example example{encode_text(tokenizer, row.text)};
  if (is_empty) return example;
  int64_t first_target = 0;
  if (skips_prompt) {
    const std::vector<Token> prompt = encode_text(tokenizer, *row.prompt);
    first_target = std::ranges::mismatch(example.tokens, prompt).in1 - example.tokens.begin();
  }
  if (maker.end_token && !has_end(tokenizer, *maker.end_token, row.text, example.tokens))
    example.tokens.push_back(*maker.end_token);
  example.runs = run_from(first_target, example.size());
  return example;
}

Example whole_example(const ExampleMaker& maker, TokenRow& row) {
  const bool is_masked = !row.is_target.empty() && !maker.train_on_prompt;
  std::vector<TargetRun> runs = is_masked ? runs_in(row.is_target) : run_from(0, std::ssize(row.ids));
  return {std::move(row.ids), std::move(runs)};
}

Example chat_example(const ExampleMaker& maker, const ChatRow& row, const Json* tools) {
  if (!maker.chat) throw InputError(maker.chat_fault);
  const Json adapted = maker.image_token
                           ? messages_for(*maker.chat, *row.messages, maker.tokenizer, *maker.image_token)
                           : Json();
  const Json& messages = maker.image_token ? adapted : *row.messages;
  size_t first_target = row.first_target;
  if (maker.train_on_prompt) {
    // Finding the turns can fail, and is needed here only to see that the template leaves out no call.
    const auto calls = [](const Json& message) { return message.contains("tool_calls"); };
    first_target = std::find_if(messages.begin(), messages.end(), calls) - messages.begin();
  }
  auto [ids, is_target, omissions] =
      maker.chat->encode({messages, tools, row.variables.get()}, first_target, row.unlearnt);
  std::vector<TargetRun> runs = maker.train_on_prompt ? run_from(0, std::ssize(ids)) : runs_in(is_target);
  return {.tokens = std::move(ids), .runs = std::move(runs), .omissions = omissions};
}

// Bare schemas are wrapped only for a template that cannot take them, so that others give transformers' ids.
Example whole_example(const ExampleMaker& maker, const ChatRow& row) {
  try {
    return chat_example(maker, row, row.tools.get());
  } catch (const InputError&) {
    if (!row.tools) throw;
    const Json wrapped = wrapped_tools(*row.tools);
    if (wrapped == *row.tools) throw;
    return chat_example(maker, row, &wrapped);
  }
}

void cut(Example& example, int64_t length) {
  example.tokens_cut = example.size() - length;
  example.tokens.resize(length);
  std::erase_if(example.runs, [&](TargetRun run) { return run.begin >= length; });
  if (!example.runs.empty() && example.runs.back().end > length)
    example.runs.back().end = static_cast<int32_t>(length);
}

// A piece's first token is no target. It is the row's BOS, or else the last token of the piece before, so
// that each of the others is a target once.
std::vector<Example> split(std::span<const Token> tokens, int64_t length, std::optional<Token> bos) {
  std::vector<Example> pieces;
  for (int64_t first = 1; first < std::ssize(tokens); first += length - 1) {
    const std::span part = tokens.subspan(first - 1, std::min(length, std::ssize(tokens) - first + 1));
    pieces.push_back({{part.begin(), part.end()}, run_from(0, std::ssize(part))});
    if (tokens.front() == bos) pieces.back().tokens.front() = tokens.front();
  }
  return pieces;
}

void check_vocabulary(const ExampleMaker& maker, const Example& example) {
  const int64_t size = maker.vocabulary.value_or(maker.tokenizer.size());
  Token highest = 0;
  for (const Token token : example.tokens)
    highest = std::max(highest, token == maker.image_token ? 0 : token);
  if (highest < size) return;
  const std::string spelling = maker.tokenizer.spelling(highest);
  refuse("{} has the id {}, but the model has only {} ids\n  Is this the model's own tokenizer?",
         spelling.empty() ? "a token" : fmt::format("the token \"{}\"", spelling), highest, size);
}

// The head cannot predict an image token, so none is a target.
void match_image_tokens(const ExampleMaker& maker, Example& example, int64_t pictures) {
  const Token image = *maker.image_token;
  if (const int64_t tokens = std::ranges::count(example.tokens, image); tokens != pictures) {
    refuse(
        "the row has {}, but its tokens have {} of {} (id {})\n  Each image needs one: plain text spells it "
        "out, and a chat template must print it for an image part.",
        count_of(pictures, "image"), tokens, json_line(maker.tokenizer.spelling(image)), image);
  }
  if (pictures == 0) return;
  const std::vector<Token> labels = example.view().labels();
  std::vector<uint8_t> is_target(labels.size());
  for (size_t i = 0; i < labels.size(); ++i)
    is_target[i] = labels[i] != no_label && labels[i] != image ? 1 : 0;
  example.runs = runs_in(is_target);
}

void check_image_count(const ExampleMaker& maker, const Example& example) {
  const int64_t count = std::ranges::count(example.tokens, *maker.image_token);
  if (count <= maker.max_images) return;
  refuse("the row has {}, but --max_images is {}\n  Raise it, or leave such rows out with --skip_bad_rows.",
         count_of(count, "image"), maker.max_images);
}

}  // namespace

int64_t ExampleView::targets() const {
  int64_t count = 0;
  for (const auto [begin, end] : runs) count += end - begin;
  return count;
}

std::vector<Token> ExampleView::labels() const {
  std::vector<Token> labels(tokens.size(), no_label);
  for (const auto [begin, end] : runs)
    std::copy(tokens.begin() + begin, tokens.begin() + end, labels.begin() + begin);
  return labels;
}

std::vector<Token> encode_text(const Tokenizer& tokenizer, std::string_view text) {
  std::vector<Token> tokens = tokenizer.encode(text);
  if (tokens.size() < 2 || (tokens[0] != tokens[1] && tokens.back() != tokens[tokens.size() - 2]))
    return tokens;
  const std::vector<Token> added = tokenizer.encode("");
  if (added.empty()) return tokens;
  const auto repeats = [&](size_t i, Token token) { return tokens[i] == token && tokens[i + 1] == token; };
  while (tokens.size() > added.size() && repeats(0, added.front())) tokens.erase(tokens.begin());
  if (tokens.size() > added.size() && repeats(tokens.size() - 2, added.back())) tokens.pop_back();
  return tokens;
}

Json messages_for(const ChatTemplate& chat, const Json& messages, const Tokenizer& tokenizer,
                  Token image_token) {
  return chat.is_fallback() ? with_parts_spelt_out(messages, tokenizer.spelling(image_token)) : messages;
}

std::vector<Example> ExampleMaker::make(Row row) const {
  Example example = std::visit([&](auto& content) { return whole_example(*this, content); }, row.content);
  const int64_t pictures = row.pictures ? std::ssize(*row.pictures) : 0;
  if (image_token) match_image_tokens(*this, example, pictures);
  if (example.size() > max_length) {
    const bool may_split = row.kind == RowKind::megatron
                               ? splits_documents
                               : splits_text && (row.kind == RowKind::text || row.kind == RowKind::ids);
    if (may_split && pictures == 0 && example.view().targets() == example.size() - 1) {
      check_vocabulary(*this, example);
      return split(example.tokens, max_length, tokenizer.bos());
    }
    cut(example, max_length);
  }
  check_vocabulary(*this, example);
  if (image_token) check_image_count(*this, example);
  std::vector<Example> one;
  one.push_back(std::move(example));
  return one;
}

std::string ExampleMaker::fingerprint() const {
  return fmt::format("{} {} {} {} {} {} {} {} {}\n{}", max_length, train_on_prompt, splits_text,
                     splits_documents, tokenizer.bos().value_or(-1), end_token.value_or(-1),
                     vocabulary.value_or(-1), image_token.value_or(-1), max_images,
                     chat ? chat->fingerprint() : chat_fault);
}

}  // namespace hone
