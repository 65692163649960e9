// The records of one data file, one at a time, whatever its format: JSON Lines, JSON, CSV, TSV, plain text
// or Parquet. docs/data-files.md says what is mended on the way, and what is refused.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/console.h"
#include "base/file.h"
#include "base/json.h"
#include "formats/records/source.h"

namespace hone {

struct RecordOrigin;

// What a file's values can be: any JSON; strings alone; or structs, which have a null for each absent key.
enum class RecordFormat : uint8_t { json, table, parquet };

// One record, not yet parsed. It may outlive its reader, and move to another thread.
class Record {
 public:
  // An object, or a bare string such as a line of plain text. The cells of a CSV file are strings.
  // A bad record throws InputError, which starts with place(); the reader can go on after it.
  [[nodiscard]] Json parse() const;

  // "FILE:LINE", "FILE:LINE: item N" in an array with several to a line, or "FILE: row N" in Parquet.
  [[nodiscard]] std::string place() const;
  [[nodiscard]] int64_t number() const { return raw_.number; }  // that line or row, from 1
  [[nodiscard]] size_t bytes() const { return raw_.json.size(); }
  [[nodiscard]] RecordFormat format() const;

 private:
  friend class RecordReader;

  std::shared_ptr<const RecordOrigin> origin_;
  records::RawRecord raw_;
};

// Its memory does not grow with the file. Its calls throw InputError for faults that leave no way to go on.
class RecordReader {
 public:
  // `columns` are the names that the caller can use. They show which row of a CSV file is its header. A
  // top-level key that differs from one only in letter case or outer spaces takes its spelling. If there
  // are any, the other columns of a Parquet file are not read, and their values are null.
  explicit RecordReader(const Path& file, std::vector<std::string> columns = {},
                        records::Warn warn = console::warn, const records::TableRules& rules = {});

  // Blank rows are passed over.
  std::optional<Record> next();

  // The share of the file that has been read, from 0 to 1. It stays 0 for a pipe.
  [[nodiscard]] double progress() const;

 private:
  std::shared_ptr<const RecordOrigin> origin_;
  std::unique_ptr<records::Source> source_;
};

}  // namespace hone
