#include "text/tokenizer/model.h"

namespace hone::text {
namespace {

std::variant<Bpe, Unigram> read_model(const Field& model, Document& document) {
  // The oldest files, GPT-2's and T5's among them, name no type.
  const bool is_scored = model["vocab"].is_list() && model["merges"].is_null();
  const std::string type = model["type"].string_or(is_scored ? "Unigram" : "BPE");
  if (type == "Unigram") return Unigram(model, std::move(document.pieces), std::move(document.scores));
  if (type != "BPE") model["type"].refuse_as_unknown("BPE, Unigram");
  if (!model["merges"].is_list()) model["merges"].refuse("expected a list of merges");
  if (!model["dropout"].is_null() && !model["dropout"].is_zero())
    model["dropout"].refuse_as_unknown("null, 0");
  return Bpe(model, Vocabulary(std::move(document.spellings), std::move(document.ids)), document.merges);
}

}  // namespace

Model::Model(const Field& model, Document& document) : kind_(read_model(model, document)) {}

const Vocabulary& Model::vocabulary() const {
  return std::visit([](const auto& kind) -> const Vocabulary& { return kind.vocabulary(); }, kind_);
}

void Model::encode(std::string_view word, Workspace& workspace, std::vector<Token>& tokens) const {
  if (const Bpe* bpe = std::get_if<Bpe>(&kind_)) {
    bpe->encode(word, workspace.bpe, tokens);
    workspace.starts = workspace.bpe.starts;
  } else {
    std::get<Unigram>(kind_).encode(word, workspace.unigram, tokens);
    workspace.starts = workspace.unigram.starts;
  }
}

}  // namespace hone::text
