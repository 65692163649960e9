#include "text/tokenizer/document.h"

#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "text/tokenizer/field.h"

namespace hone::text {
namespace {

// The library rounds the digits to a double, and then scales that by a power of ten.
double rounded_twice(std::string_view number, double exact) {
  constexpr int most_places = 22;  // up to which a power of ten is exact
  const size_t mark = std::min(number.find_first_of("eE"), number.size());
  const size_t point = std::min(number.find('.'), mark);
  std::string digits(number.substr(0, mark));
  std::erase_if(digits, [](char letter) { return letter == '-' || letter == '.'; });
  uint64_t whole = 0;
  if (std::from_chars(digits.data(), digits.data() + digits.size(), whole).ec != std::errc()) return exact;
  int exponent = 0;
  if (mark < number.size()) std::from_chars(&number[mark] + 1, number.data() + number.size(), exponent);
  const int64_t places = static_cast<int64_t>(point < mark ? mark - point - 1 : 0) - exponent;
  if (places < 0 || places > most_places) return exact;
  double scale = 1;
  for (int64_t place = 0; place < places; ++place) scale *= 10;
  return std::copysign(static_cast<double>(whole) / scale, exact);
}

// Whether the line is a merge. If so, it has been added.
bool add_merge_line(std::string_view line, StringList& merges) {
  const size_t space = line.find(' ');
  if (space == std::string_view::npos || space != line.rfind(' ')) return false;
  merges.push_back(line.substr(0, space));
  merges.push_back(line.substr(space + 1));
  return true;
}

// Takes the events of the JSON library's parser.
class Reader {
 public:
  enum class Root : uint8_t { tokenizer, vocabulary };

  Reader(Document& document, Root root, ScoreReading reading)
      : document_(&document), root_(root), reading_(reading) {}

  bool null() { return scalar(nullptr); }
  bool boolean(bool value) { return scalar(value); }
  bool number_integer(int64_t value) { return scalar(value); }
  bool number_float(double value, const std::string& spelling) {
    const bool is_rough = place_ == Place::piece && reading_ == ScoreReading::as_library;
    return scalar(is_rough ? rounded_twice(spelling, value) : value);
  }
  static bool binary(Json::binary_t& /*value*/) { return false; }  // JSON text has none

  bool number_unsigned(uint64_t value) {
    if (place_ != Place::vocabulary || value >= id_limit) return scalar(value);
    document_->spellings.push_back(key_);
    document_->ids.push_back(static_cast<Token>(value));
    return true;
  }

  bool string(std::string& value) {
    if (place_ == Place::merges) {
      add_merge(value);
    } else if (place_ == Place::pair) {
      document_->merges.push_back(value);
    } else if (place_ == Place::piece && document_->pieces.size() == piece_count_) {
      document_->pieces.push_back(value);
    } else {
      scalar(value);
    }
    return true;
  }

  bool key(std::string& name) {
    key_ = name;
    return true;
  }

  bool start_object(size_t /*size*/) {
    const bool is_model = open_.size() == 1 && key_ == "model";
    const bool is_vocabulary = root_ == Root::vocabulary ? open_.empty() : in_model() && key_ == "vocab";
    open_.push_back(&add(Json::object()));
    if (is_model) model_open_ = true;
    if (is_vocabulary) place_ = Place::vocabulary;
    return true;
  }

  bool start_array(size_t /*size*/) {
    if (place_ == Place::merges || place_ == Place::pieces) {
      place_ = place_ == Place::merges ? Place::pair : Place::piece;
      return true;
    }
    const bool is_merges = in_model() && key_ == "merges";
    const bool is_pieces = in_model() && key_ == "vocab";
    open_.push_back(&add(Json::array()));
    if (is_pieces) place_ = Place::pieces;
    if (is_merges) place_ = Place::merges;
    return true;
  }

  bool end_object() { return close(); }

  bool end_array() {
    if (place_ == Place::piece) return end_piece();
    if (place_ != Place::pair) return close();
    end_merge();
    place_ = Place::merges;
    return true;
  }

  static bool parse_error(size_t /*offset*/, const std::string& /*token*/, const Json::exception& error) {
    refuse("not valid JSON: {}", json_cause(error));
  }

 private:
  enum class Place : uint8_t { elsewhere, vocabulary, merges, pair, pieces, piece };

  [[nodiscard]] bool in_model() const { return model_open_ && open_.size() == 2; }

  bool scalar(Json value) {
    if (place_ == Place::piece && value.is_number() && document_->scores.size() < document_->pieces.size()) {
      document_->scores.push_back(value.get<double>());
    } else {
      add(std::move(value));
    }
    return true;
  }

  Json& add(Json value) {
    if (place_ == Place::vocabulary) {
      refuse("{}the id of {} is {}, not a whole number from 0 to {}",
             root_ == Root::tokenizer ? "model.vocab: " : "", quote(key_), json_excerpt(value), id_limit - 1);
    }
    if (place_ == Place::pieces || place_ == Place::piece) refuse_piece();
    if (place_ != Place::elsewhere) refuse_merge();
    if (open_.empty()) return *document_->rest = std::move(value);
    if (open_.back()->is_array()) return open_.back()->emplace_back(std::move(value));
    // Inserting by key would search all the keys so far.
    return open_.back()->get_ref<Json::object_t&>().emplace_back(key_, std::move(value)).second;
  }

  bool close() {
    if (in_model()) model_open_ = false;
    place_ = Place::elsewhere;
    open_.pop_back();
    return true;
  }

  // Older files write a merge as a line of merges.txt.
  void add_merge(std::string_view line) {
    if (line.starts_with("#version")) return;
    if (!add_merge_line(line, document_->merges)) refuse_merge();
    end_merge();
  }

  void end_merge() {
    if (document_->merges.size() != 2 * (merge_count_ + 1)) refuse_merge();
    ++merge_count_;
  }

  [[noreturn]] void refuse_merge() const {
    refuse(R"(model.merges[{}]: expected two tokens, as "a b" or ["a", "b"])", merge_count_);
  }

  bool end_piece() {
    if (document_->scores.size() != piece_count_ + 1) refuse_piece();
    ++piece_count_;
    place_ = Place::pieces;
    return true;
  }

  [[noreturn]] void refuse_piece() const {
    refuse(R"(model.vocab[{}]: expected a token and its score, as ["a", -2.5])", piece_count_);
  }

  Document* document_;
  Root root_;
  ScoreReading reading_;
  std::vector<Json*> open_;
  std::string key_;
  Place place_ = Place::elsewhere;
  bool model_open_ = false;
  size_t merge_count_ = 0;
  size_t piece_count_ = 0;
};

Document parse_as(Reader::Root root, std::string_view text, ScoreReading reading) {
  Document document{.rest = std::make_shared<Json>()};
  Reader reader(document, root, reading);
  Json::sax_parse(text, &reader);
  return document;
}

}  // namespace

Document parse_document(std::string_view text, ScoreReading reading) {
  return parse_as(Reader::Root::tokenizer, text, reading);
}

Document parse_vocabulary(std::string_view text) {
  Document document = parse_as(Reader::Root::vocabulary, text, ScoreReading::exact);
  if (document.ids.empty()) refuse("expected an object of tokens and their ids, with at least one");
  return document;
}

void parse_merges(std::string_view text, Document& document) {
  for (size_t number = 1; !text.empty(); ++number) {
    std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    if (line.ends_with('\r')) line.remove_suffix(1);
    if (!line.starts_with("#version") && !add_merge_line(line, document.merges))
      refuse("line {}: expected two tokens with a space between them, found {}", number, quote(line));
  }
}

}  // namespace hone::text
