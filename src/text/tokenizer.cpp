#include "text/tokenizer.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "text/tokenizer/pipeline.h"

namespace hone {
struct Tokenizer::Parts : text::Pipeline {
  using Pipeline::Pipeline;

  // As in transformers, special_tokens_map.json has the last word unless the config is of the newer kind,
  // which lists the added tokens.
  void read_roles(const Path& folder) {
    const Path config_file = folder / "tokenizer_config.json";
    const Path map_file = folder / "special_tokens_map.json";
    const Json config = is_present(config_file) ? read_json_object(config_file) : Json::object();
    const Json map = is_present(map_file) ? read_json_object(map_file) : Json::object();
    const auto read_role = [&](const char* role) {
      const bool from_map =
          map.contains(role) && !(config.contains(role) && config.contains("added_tokens_decoder"));
      return text::blaming(from_map ? map_file : config_file,
                           [&] { return named_by(text::Field(from_map ? map : config)[role]); });
    };
    bos = read_role("bos_token");
    eos = read_role("eos_token");
  }

  [[nodiscard]] std::optional<Token> named_by(const text::Field& role) const {
    if (role.is_null()) return std::nullopt;
    const std::string spelling = (role.is_string() ? role : role["content"]).string();
    const auto id = find(spelling);
    if (!id && !spelling.empty())
      role.refuse(fmt::format("{} is not a token of {}", text::quote(spelling), file().string()));
    return id;
  }

  std::optional<Token> bos;
  std::optional<Token> eos;
};

Tokenizer Tokenizer::load(const Path& folder) {
  std::error_code ignored;
  const bool is_folder = std::filesystem::is_directory(folder, ignored);
  const Path file = is_folder ? folder / "tokenizer.json" : folder;
  if (is_folder && !is_present(file)) text::refuse_missing_document(file);
  text::Document document = text::read_document(file, text::ScoreReading::as_library);
  auto parts = text::blaming(file, [&] { return std::make_shared<Parts>(file, document); });
  parts->read_roles(file.parent_path());
  return Tokenizer(std::move(parts));
}

std::vector<Token> Tokenizer::encode(std::string_view text, bool add_special_tokens) const {
  std::vector<Token> ids = parts_->encode(text, /*wants_places=*/false).ids;
  return add_special_tokens ? parts_->frame().around(ids) : std::move(ids);
}

PlacedTokens Tokenizer::encode_with_places(std::string_view text) const {
  return parts_->encode(text, /*wants_places=*/true);
}

std::string Tokenizer::decode(std::span<const Token> tokens, bool skip_special_tokens) const {
  text::Decoder stream = parts_->decoder();
  std::string out;
  parts_->decode(tokens, skip_special_tokens, stream, out);
  text::blaming(parts_->file(), [&] { stream.finish(out); });
  return out;
}

std::optional<Token> Tokenizer::bos() const { return parts_->bos; }
std::optional<Token> Tokenizer::eos() const { return parts_->eos; }
std::optional<Token> Tokenizer::find(std::string_view token) const { return parts_->find(token); }
int64_t Tokenizer::size() const { return parts_->size(); }

std::string Tokenizer::spelling(Token token) const { return parts_->spelling(token); }

struct StreamDecoder::State {
  std::shared_ptr<const Tokenizer::Parts> parts;
  text::Decoder stream;
};

StreamDecoder::StreamDecoder(Tokenizer tokenizer, std::span<const Token> context) {
  text::Decoder stream = tokenizer.parts_->decoder();
  std::string discarded;
  tokenizer.parts_->decode(context, /*skip_special=*/true, stream, discarded);
  text::blaming(tokenizer.parts_->file(), [&] { stream.settle(discarded); });
  state_ = std::make_unique<State>(State{std::move(tokenizer.parts_), std::move(stream)});
}

StreamDecoder::StreamDecoder(StreamDecoder&&) noexcept = default;
StreamDecoder& StreamDecoder::operator=(StreamDecoder&&) noexcept = default;
StreamDecoder::~StreamDecoder() = default;

std::string StreamDecoder::push(Token token) {
  std::string out;
  state_->parts->decode({&token, 1}, /*skip_special=*/true, state_->stream, out);
  return out;
}

std::string StreamDecoder::finish() {
  std::string out;
  text::blaming(state_->parts->file(), [&] { state_->stream.finish(out); });
  return out;
}

}  // namespace hone
