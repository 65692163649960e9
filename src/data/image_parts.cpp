#include "data/image_parts.h"

#include "base/units.h"
#include "data/cells.h"

namespace hone {
namespace {

constexpr std::string_view llava_marker = "<image>";

Json bare_image_part() { return {{"type", "image"}}; }

Json column_of_pictures(const Cells& cells) {
  if (cells.is_filled("image") && cells.is_filled("images"))
    refuse("the row has both \"{}\" and \"{}\"\n  Keep one.", cells.name("image"), cells.name("images"));
  for (const std::string_view usual : image_columns) {
    if (!cells.is_filled(usual)) continue;
    Json value = cells.take(usual);
    if (value.is_string() && value.get_ref<const std::string&>().starts_with("[\""))
      value = unquoted(std::move(value), cells.name(usual));
    return value.is_array() ? std::move(value) : Json::array({std::move(value)});
  }
  return Json::array();
}

// Whether it has any.
bool turn_markers_into_parts(Json& content) {
  if (!content.is_string()) return false;
  std::string_view rest = content.get_ref<const std::string&>();
  Json parts = Json::array();
  for (size_t at = rest.find(llava_marker); at != std::string_view::npos; at = rest.find(llava_marker)) {
    parts.insert(parts.end(), {text_part(rest.substr(0, at)), bare_image_part()});
    rest.remove_prefix(at + llava_marker.size());
  }
  if (parts.empty()) return false;
  parts.push_back(text_part(rest));
  content = std::move(parts);
  return true;
}

// Where nothing marks their places, they open the user's first message.
void mark_places(Json& messages, size_t pictures) {
  bool is_marked = false;
  for (Json& message : messages) {
    Json& content = message["content"];
    is_marked |= turn_markers_into_parts(content) || content.is_array() ||
                 content.get_ref<const std::string&>().find("<|image|>") != std::string::npos;
  }
  for (Json& message : messages) {
    if (is_marked || message["role"] != "user") continue;
    message.update(message_with_pictures(pictures, message["content"].get<std::string>()));
    return;
  }
}

}  // namespace

bool is_image_part(const Json& part) {
  const Json type = part.is_object() ? part.value("type", Json()) : Json();
  return type == "image" || type == "image_url" || type == "input_image";
}

Json text_part(std::string_view text) { return {{"type", "text"}, {"text", text}}; }

Json clean_image_part(const Json& part) {
  Json clean{{"type", "image"}, {"image", nullptr}};
  for (const char* key : {"base64", "path", "url", "image_url", "image"}) {
    if (part.contains(key) && !part[key].is_null()) clean["image"] = part[key];
  }
  return clean;
}

Json take_pictures(const Cells& cells, Json* messages) {
  Json column = column_of_pictures(cells);
  if (messages == nullptr) return column;
  if (!column.empty()) mark_places(*messages, column.size());
  Json pictures = Json::array();
  size_t marks = 0;
  for (Json& message : *messages) {
    if (!message["content"].is_array()) continue;
    for (Json& part : message["content"]) {
      if (!is_image_part(part)) continue;
      Json& cell = part["image"];
      if (cell.is_null() && marks++ < column.size()) cell = std::move(column[marks - 1]);
      pictures.push_back(std::move(cell));
      part = bare_image_part();
    }
  }
  if (pictures.empty()) return column;
  if (marks != column.size()) {
    refuse(
        "the messages mark the places of {}, but the row's \"images\" column has {}\n  Give one for each "
        "image part that holds none. --dataset_columns images=NAME takes another column.",
        count_of(static_cast<int64_t>(marks), "image"), column.size());
  }
  return pictures;
}

Json message_with_pictures(size_t pictures, std::string_view text) {
  Json parts(pictures, bare_image_part());
  parts.push_back(text_part(text));
  return {{"role", "user"}, {"content", std::move(parts)}};
}

Json with_parts_spelt_out(Json messages, std::string_view image_token) {
  for (Json& message : messages) {
    if (!message["content"].is_array()) continue;
    std::string text;
    for (const Json& part : message["content"])
      text += is_image_part(part) ? image_token : part["text"].get_ref<const std::string&>();
    message["content"] = std::move(text);
  }
  return messages;
}

}  // namespace hone
