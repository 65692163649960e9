// The pictures of a row, for a model that sees: in the parts of its messages, or in a column of their own.
#pragma once

#include <string_view>

#include "base/json.h"

namespace hone {

class Cells;

bool is_image_part(const Json& part);

Json text_part(std::string_view text);

// {"type": "image", "image": CELL}, with a null if the part only marks a place.
Json clean_image_part(const Json& part);

// The cells of the row's pictures, in the order of their tokens. The parts are left as templates expect them.
Json take_pictures(const Cells& cells, Json* messages);

// A message of the user's: so many pictures, and then the text.
Json message_with_pictures(size_t pictures, std::string_view text);

// For a template that knows nothing of parts.
Json with_parts_spelt_out(Json messages, std::string_view image_token);

}  // namespace hone
