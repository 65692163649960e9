// Conversations as people save them, brought to the one form that chat templates expect.
// `name` is where the value stands in its row, for the InputError that says what is wrong with it.
#pragma once

#include <string>
#include <string_view>

#include "base/json.h"

namespace hone {

// Throws InputError: `NAME is VALUE, but WHY`.
[[noreturn]] void reject_value(std::string_view name, const Json& value, std::string_view why);

// The value, or what it spells if it is a string: CSV files have no other way to hold a list.
Json unquoted(Json value, std::string_view name);

// Whether a cell's text is a list of messages, as JSON or as Python prints it.
bool spells_messages(std::string_view text);

// Whether it is empty or white space.
bool says_nothing(std::string_view text);

Json make_message(std::string_view role, std::string content);

// From OpenAI's or ShareGPT's messages. Each comes out with a known `role`, a string as its `content`,
// objects as the arguments of its `tool_calls`, and no nulls. For a model that `sees`, a content with an
// image stays a list of parts.
Json clean_messages(Json messages, std::string_view name, bool sees = false);

// Schemas, less the nulls with which Arrow fills each for the properties of the others. Only in
// Parquet's structs is a null "default" taken for one of those.
Json clean_tools(Json tools, std::string_view name, bool from_parquet);

// With {"type": "function", "function": ...} around each schema that lacks it.
Json wrapped_tools(Json tools);

}  // namespace hone
