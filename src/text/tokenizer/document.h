// Parses a tokenizer.json. The vocabulary and the merges, which are nearly all of it, go straight into flat
// lists: as JSON values they would take several times the time and memory.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "text/tokenizer/vocabulary.h"

namespace hone::text {

struct Document {
  std::shared_ptr<Json> rest;  // in which model.vocab and model.merges are empty
  StringList spellings;
  std::vector<Token> ids;      // one for each spelling
  StringList merges;           // left, right, left, right, ...
  StringList pieces;           // a Unigram model lists these instead, in the order of their ids
  std::vector<double> scores;  // one for each piece
};

// The `tokenizers` library reads a number of 17 digits to within a bit or two, and Python reads it exactly.
// Those bits decide between cuts of a word that would otherwise tie.
enum class ScoreReading : uint8_t { as_library, exact };

Document parse_document(std::string_view text, ScoreReading reading = ScoreReading::as_library);

// The older form of a BPE model. These read vocab.json, and add merges.txt to it.
Document parse_vocabulary(std::string_view text);
void parse_merges(std::string_view text, Document& document);

}  // namespace hone::text
