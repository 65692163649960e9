#include "data/picture_cells.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/units.h"
#include "formats/base64.h"
#include "formats/records/source.h"
#include "text/accents.h"

namespace hone {
namespace {

constexpr int64_t most_picture_file_bytes = int64_t{1} << 30;

// The functions from here to picture_in_cell leave the place out of their refusals and names.
std::string bytes_of_base64(std::string_view text) {
  std::optional<std::string> bytes = decode_base64(text);
  if (!bytes) refuse("the picture's Base64 is damaged\n  Encode it again.");
  return std::move(*bytes);
}

bool has_scheme(std::string_view text, std::string_view scheme) {
  return records::same_name(text.substr(0, scheme.size()), scheme);
}

bool is_base64_picture(std::string_view text) {
  return text.starts_with("/9j/") || text.starts_with("iVBORw0KGgo");
}

EncodedPicture picture_at_path(std::string path, const Path& folder, const PathWatcher& watch) {
  constexpr size_t longest = 4096;
  if (path.empty() || path.size() > longest || path.find('\0') != std::string::npos) {
    refuse("{} is not the path of a picture", json_excerpt(path));
  }
  if (watch) watch(path);
  if (!is_present(folder / path)) {  // as a spreadsheet or Windows may have written it
    path = with_home(std::string(records::trim(path)));
    std::ranges::replace(path, '\\', '/');
    if (watch) watch(path);
  }
  for (const Accents accents : {Accents::apart, Accents::joined}) {
    if (!is_present(folder / path)) path = with_accents(path, accents);
  }
  const Path file = folder / path;
  if (!is_present(file)) {
    refuse("{}: there is no such picture\n  A path in a row starts from the data file's folder.",
           file.string());
  }
  return {file.string(), read_picture_file(file)};
}

EncodedPicture picture_in_string(std::string_view text, const Path& folder, const PathWatcher& watch) {
  if (has_scheme(text, "data:")) {
    constexpr std::string_view mark = ";base64,";
    const size_t start = text.find(mark);
    if (start == std::string_view::npos) {
      refuse("the data: URL is not in Base64\n  It should start like data:image/png;base64,");
    }
    return {.bytes = bytes_of_base64(text.substr(start + mark.size()))};
  }
  if (is_base64_picture(text)) return {.bytes = bytes_of_base64(text)};
  if (has_scheme(text, "http://") || has_scheme(text, "https://")) {
    refuse("{} is a URL, and hone does not download pictures\n  Download it, and give its path.",
           json_excerpt(text));
  }
  constexpr std::string_view local = "file://";
  return picture_at_path(std::string(text.substr(has_scheme(text, local) ? local.size() : 0)), folder, watch);
}

const std::string* string_under(const Json& object, const char* key) {
  const auto member = object.find(key);
  return member == object.end() ? nullptr : member->get_ptr<const std::string*>();
}

// The Parquet reader leaves bytes that happen to be UTF-8 as a string.
std::optional<std::string> bytes_held_by(const Json& cell) {
  const auto inner = cell.find("bytes");
  const Json& holder = inner == cell.end() ? cell : *inner;
  if (const std::string* digits = string_under(holder, "base64")) return bytes_of_base64(*digits);
  const std::string* text = string_under(cell, "bytes");
  if (text == nullptr || text->empty()) return std::nullopt;
  return is_base64_picture(*text) ? bytes_of_base64(*text) : *text;
}

EncodedPicture picture_in_value(const Json& cell, const Path& folder, const PathWatcher& watch) {
  if (cell.is_string()) return picture_in_string(cell.get_ref<const std::string&>(), folder, watch);
  const std::string* path = string_under(cell, "path");
  if (std::optional<std::string> bytes = bytes_held_by(cell)) {
    return {path == nullptr ? "" : fmt::format("{:.200}", *path), std::move(*bytes)};
  }
  if (const std::string* text = path != nullptr ? path : string_under(cell, "url")) {
    return picture_in_string(*text, folder, watch);
  }
  refuse(
      "expected a picture, found {}\n  Give a path, a data: URL, or an object with \"bytes\", \"path\" or "
      "\"url\".",
      json_excerpt(cell));
}

}  // namespace

EncodedPicture picture_in_cell(const Json& cell, const Path& folder, std::string_view place,
                               const PathWatcher& watch) {
  try {
    EncodedPicture picture = picture_in_value(cell, folder, watch);
    picture.name = fmt::format("{}{}{}", place, picture.name.empty() ? "" : ": ", picture.name);
    return picture;
  } catch (const InputError& error) {
    refuse("{}: {}", place, error.what());
  }
}

std::string read_picture_file(const Path& file) {
  const MappedFile mapping(file);
  const auto size = static_cast<int64_t>(mapping.bytes().size());
  if (size > most_picture_file_bytes) {
    refuse("{}: is {} long; the most for a picture is {}\n  Scale it down.", file.string(),
           format_bytes(size), format_bytes(most_picture_file_bytes));
  }
  return read_file(file);
}

}  // namespace hone
