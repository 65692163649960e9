// Tables of ids, numbers and times, whatever the format of their files.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "formats/records.h"

namespace hone {

// Numbers ids of any kind, from 0.
class IdMap {
 public:
  IdMap() = default;
  // From what `json` gave. Throws InputError, starting with `place`.
  IdMap(const Json* list, const std::string& place);

  int32_t add(const std::string& id);
  [[nodiscard]] std::optional<int32_t> find(const std::string& id) const;
  [[nodiscard]] const std::string& operator[](int64_t number) const { return ids_[number]; }
  [[nodiscard]] int64_t size() const { return std::ssize(ids_); }
  [[nodiscard]] Json json() const;

 private:
  std::vector<std::string> ids_;
  std::unordered_map<std::string, int32_t> numbers_;
};

// The file of a result that holds its id maps, and the start of its contents.
constexpr const char* ids_file = "ids.json";
Json start_of_ids_file();
Json read_ids_file(const Path& folder);

// Readings of the cell of a column. Each throws InputError, without a place. An absent cell is null.
const Json& cell_of(const Json& row, const std::string& column);
// 7, 7.0, "7" and "7.0" are one id. A missing one is empty.
std::string id_in(const Json& cell, const std::string& column);
std::optional<double> number_if_any(const Json& cell);  // this one never throws
std::optional<double> number_in(const Json& cell, const std::string& column);
// A number, or an ISO 8601 date or time, in seconds.
double time_in(const Json& cell, const std::string& column);

struct TableFiles {
  std::vector<Path> paths;
  bool skips_bad_rows = false;
  bool is_to_score = false;  // then even an empty row counts, and no label or time is read
};

struct TableReading {
  std::vector<std::string> columns;  // as RecordReader's
  std::vector<records::BareTable> bare;
  // It sees the first row of each file before `take` does. What it throws ends the reading.
  std::function<void(const Json& row)> start_file;
  // Each row, in order. It throws InputError for a bad one, and has then kept nothing of it.
  std::function<void(const Json& row)> take;
};
// Throws InputError if no row was taken.
void read_tables(const TableFiles& files, const TableReading& reading);

// For an error about a file: that it has no such column, and which it has.
std::string lack_of(std::string_view column, const Json& row);

}  // namespace hone
