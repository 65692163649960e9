#include "text/tokenizer/pipeline.h"

#include <algorithm>

namespace hone::text {

Document read_document(const Path& file, ScoreReading reading) {
  const std::string json = read_file(file);
  check_json_depth(json, file.string());
  return blaming(file, [&] { return parse_document(json, reading); });
}

void refuse_missing_document(const Path& file) {
  refuse(
      "{}: no such file\n"
      "  For a model with only tokenizer.model, spiece.model or vocab.json, transformers writes one:\n"
      "  AutoTokenizer.from_pretrained(folder).save_pretrained(folder)",
      file.string());
}

// One text on its way to tokens.
struct Pipeline::Encoding {
  std::string_view input;
  bool wants_places = false;
  std::vector<Token> ids;
  std::vector<TokenPlace> places;
  Model::Workspace workspace;

  void place(size_t begin, size_t end, bool is_added) {
    if (!wants_places) return;
    if (const std::string_view rest = input.substr(begin, end - begin); is_added) {
      if (const std::string_view core = trim_end(trim_start(rest)); !core.empty()) {
        begin += rest.size() - trim_start(rest).size();
        end = begin + core.size();
      }
    }
    places.push_back({static_cast<uint32_t>(begin), static_cast<uint32_t>(end), is_added});
  }

  void place(const AlignedText& aligned, Range part, bool is_added) {
    const uint32_t first = aligned.origin(part.begin);
    const uint32_t last = std::max(first, aligned.origin(part.end - 1));  // a normal form may reorder marks
    place(first, last + character_at(input, last).size, is_added);
  }

  void place_word(const AlignedText& aligned, Range word) {
    if (!wants_places) return;
    const std::span<const uint32_t> starts = workspace.starts;
    for (size_t i = 0; i < starts.size(); ++i) {
      const size_t end = i + 1 < starts.size() ? std::max(starts[i] + 1, starts[i + 1]) : word.size();
      place(aligned, {word.begin + starts[i], word.begin + end}, /*is_added=*/false);
    }
  }
};

Pipeline::Pipeline(Path file, Document& document)
    : Pipeline(std::move(file), Field(*document.rest), document) {}

Pipeline::Pipeline(Path file, const Field& root, Document& document)
    : file_(std::move(file)),
      model_(root["model"], document),
      normalizer_(root["normalizer"]),
      pre_tokenizer_(root["pre_tokenizer"]),
      added_(root["added_tokens"], model_.vocabulary(), normalizer_),
      size_(std::max(model_.vocabulary().id_end(), added_.id_end())),
      frame_(read_post_processor(root["post_processor"], size_)),
      decoder_(root["decoder"]) {}

std::optional<Token> Pipeline::find(std::string_view spelling) const {
  const auto id = added_.find(spelling);
  return id ? id : model_.vocabulary().find(spelling);
}

std::string Pipeline::spelling(Token token) const {
  if (const AddedToken* entry = added_.with_id(token)) return entry->content;
  return std::string(model_.vocabulary().spelling(token).value_or(""));
}

PlacedTokens Pipeline::encode(std::string_view input, bool wants_places) const {
  if (input.size() > longest_text) refuse("a text of {} bytes is too long to tokenize at once", input.size());
  if (const size_t valid = valid_prefix(input); valid < input.size()) {
    refuse("the text is not valid UTF-8: byte {} is 0x{:02x}", valid + 1, static_cast<uint8_t>(input[valid]));
  }
  Encoding encoding{.input = input, .wants_places = wants_places};
  blaming(file_, [&] {
    for (const Stretch& raw : added_.in_raw_text().split(input)) {
      if (raw.token) {
        encoding.ids.push_back(*raw.token);
        encoding.place(raw.range.begin, raw.range.end, /*is_added=*/true);
      } else {
        encode_normalized(normalizer_.apply(AlignedText(input, raw.range)), encoding);
      }
    }
  });
  return {std::move(encoding.ids), std::move(encoding.places)};
}

void Pipeline::encode_normalized(const AlignedText& normal, Encoding& encoding) const {
  for (const Stretch& stretch : added_.in_normalized_text().split(normal.bytes())) {
    if (stretch.token) {
      encoding.ids.push_back(*stretch.token);
      encoding.place(normal, stretch.range, /*is_added=*/true);
      continue;
    }
    const Words words = pre_tokenizer_.apply(normal.slice(stretch.range));
    for (const Range word : words.ranges) {
      model_.encode(word.of(words.text.bytes()), encoding.workspace, encoding.ids);
      encoding.place_word(words.text, word);
    }
  }
}

void Pipeline::decode(std::span<const Token> tokens, bool skip_special, Decoder& stream,
                      std::string& out) const {
  blaming(file_, [&] {
    for (const Token token : tokens) {
      if (const AddedToken* entry = added_.with_id(token)) {
        // The library knows a special token by its text, and so keeps one that the normalizer changes.
        if (!(skip_special && entry->special && entry->text == entry->content)) stream.push(entry->text, out);
      } else if (const auto spelling = model_.vocabulary().spelling(token)) {
        stream.push(*spelling, out);
      }
    }
  });
}

}  // namespace hone::text
