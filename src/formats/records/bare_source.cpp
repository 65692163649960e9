#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/units.h"
#include "formats/records/text_sources.h"

namespace hone::records {
namespace {

// Nothing in such a table is quoted. The cells are valid until the stream is used again.
std::vector<std::string_view> cells_of_line(TextStream& text, std::string_view separator) {
  std::string_view rest = text.view(0, text.find("\n"));
  std::vector<std::string_view> cells;
  for (size_t stop = rest.find(separator); stop != std::string_view::npos; stop = rest.find(separator)) {
    cells.push_back(rest.substr(0, stop));
    rest.remove_prefix(stop + separator.size());
  }
  cells.push_back(rest);
  return cells;
}

class BareSource final : public Source {
 public:
  BareSource(TextStream text, BareTable table) : text_(std::move(text)), table_(std::move(table)) {}

  std::optional<RawRecord> next() override {
    for (text_.pass("\n\x1a"); text_.at(0) != TextStream::end; text_.pass("\n\x1a")) {
      RawRecord record{.number = text_.line()};
      const std::vector<std::string_view> cells = cells_of_line(text_, table_.separator);
      const bool is_empty = cells.size() == 1 && trim(cells.front()).empty();
      if (cells.size() == table_.names.size()) {
        record.json = object_of(cells);
      } else {
        record.fault = fmt::format("the row has {}, and the first has {}",
                                   count_of(std::ssize(cells), "cell"), table_.names.size());
      }
      if (std::ranges::any_of(
              cells, [](std::string_view cell) { return cell.find('\0') != std::string_view::npos; }))
        record.fault = zero_byte_fault;
      text_.advance(text_.find("\n"));
      if (!is_empty) return text_.decoded(std::move(record));
    }
    return std::nullopt;
  }

  [[nodiscard]] double progress() const override { return text_.progress(); }

 private:
  [[nodiscard]] std::string object_of(const std::vector<std::string_view>& cells) const {
    std::string json;
    for (size_t i = 0; i < cells.size(); ++i) {
      append_json_string(json += i == 0 ? '{' : ',', table_.names[i]);
      append_json_string(json += ':', cells[i]);
    }
    return json += '}';
  }

  TextStream text_;
  BareTable table_;
};

}  // namespace

bool starts_bare(TextStream& text, const BareTable& table, const std::vector<std::string>& columns) {
  if (text.at(0) == '{' || text.at(0) == '[') return false;
  const auto is_number = [](std::string_view cell) {
    return !cell.empty() && cell.find_first_not_of("0123456789.") == std::string_view::npos;
  };
  const std::vector<std::string_view> cells = cells_of_line(text, table.separator);
  return cells.size() == table.names.size() &&
         std::ranges::count_if(cells, is_number) >= table.least_numbers &&
         std::ranges::none_of(cells, [&](std::string_view cell) { return is_among(cell, columns); });
}

std::unique_ptr<Source> bare_source(TextStream text, BareTable table) {
  return std::make_unique<BareSource>(std::move(text), std::move(table));
}

}  // namespace hone::records
