// What the reader of each format gives: records as JSON text, which the caller's threads can parse.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace hone::records {

// Takes a warning, which starts with the name of the file.
using Warn = std::function<void(std::string_view)>;

// A published kind of table that has no header.
struct BareTable {
  std::string separator;
  std::vector<std::string> names;
  int64_t least_numbers = 1;  // in its first row, which tell it from a header
};

struct TableRules {
  std::vector<BareTable> bare;    // what a text file of any name may be
  bool keeps_empty_rows = false;  // those with all their cells, and nothing in any
};

struct RawRecord {
  int64_t number = 0;  // its first line, or its row
  int64_t item = 0;    // its place in an array, if its line holds more than this record
  std::string json;
  std::string fault;  // if not empty, why there is no JSON
};

class Source {
 public:
  virtual ~Source() = default;
  virtual std::optional<RawRecord> next() = 0;
  [[nodiscard]] virtual double progress() const = 0;
};

// Bytes that are not ASCII pass through unchecked.
void append_json_string(std::string& json, std::string_view text);

std::string_view trim(std::string_view text);

// Whether two names of columns differ at most in letter case and outer spaces.
bool same_name(std::string_view a, std::string_view b);
bool is_among(std::string_view name, const std::vector<std::string>& columns);

}  // namespace hone::records
