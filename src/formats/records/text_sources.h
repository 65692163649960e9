// The formats that are text.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "formats/records/source.h"
#include "formats/records/text_stream.h"

namespace hone::records {

// One array of records, or records one after another, on a line each or not.
std::unique_ptr<Source> json_source(TextStream text);

// A string for each line that is not blank.
std::unique_ptr<Source> line_source(TextStream text);

// `usual` is the separator that the file's name suggests.
std::unique_ptr<Source> table_source(TextStream text, char usual, const std::vector<std::string>& columns,
                                     bool keeps_empty_rows);

// Whether the first line has the table's cells, with numbers among them and no name of a column.
bool starts_bare(TextStream& text, const BareTable& table, const std::vector<std::string>& columns);
std::unique_ptr<Source> bare_source(TextStream text, BareTable table);

// Whether the first line names several of the columns, with tabs between, as in a spreadsheet's "text" file.
bool starts_with_tabbed_header(TextStream& text, const std::vector<std::string>& columns);

constexpr const char* zero_byte_fault = "there is a zero byte, so this is not text, or is a piece of UTF-16";

}  // namespace hone::records
