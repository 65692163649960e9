#include "formats/parquet/schema.h"

#include <fmt/format.h>

#include <chrono>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/json.h"
#include "base/units.h"
#include "formats/base64.h"
#include "formats/image.h"
#include "formats/records/encoding.h"
#include "formats/records/limits.h"
#include "formats/records/source.h"

namespace hone::parquet {
namespace {

using Shape = Node::Shape;

struct SchemaElement {
  enum { type = 1, repetition = 3, name, children, converted_type, logical_type = 10 };
};

enum class Group { plain, list, map };

// Older writers give only this annotation.
Group apply_converted_type(Node& node, int64_t code) {
  switch (code) {
    case 1:
    case 2: return Group::map;
    case 3: return Group::list;
    case 5: node.unreadable_type = "DECIMAL"; break;
    case 6: node.meaning = Meaning::date; break;
    case 7:
    case 8: node.unreadable_type = "TIME"; break;
    case 9: node.meaning = Meaning::milliseconds; break;
    case 10: node.meaning = Meaning::microseconds; break;
    case 13:
    case 14: node.meaning = Meaning::natural; break;
    case 19: node.meaning = Meaning::json; break;
    case 20: node.unreadable_type = "BSON"; break;
    default: break;
  }
  return Group::plain;
}

Group apply_logical_type(Node& node, const Struct& type) {
  enum { string = 1, map, list, enumeration, decimal, date, time, timestamp, integer = 10, null, json };
  switch (const int choice = type.choice()) {
    case string:
    case enumeration:
    case null: break;
    case json: node.meaning = Meaning::json; break;
    case map: return Group::map;
    case list: return Group::list;
    case decimal: node.unreadable_type = "DECIMAL"; break;
    case date: node.meaning = Meaning::date; break;
    case time: node.unreadable_type = "TIME"; break;
    case timestamp: {
      const int unit = type.child(timestamp).child(2).choice();
      node.meaning = unit == 1   ? Meaning::milliseconds
                     : unit == 2 ? Meaning::microseconds
                                 : Meaning::nanoseconds;
      break;
    }
    case integer: node.meaning = type.child(integer).flag(2) ? Meaning::plain : Meaning::natural; break;
    default: {
      constexpr std::array later{"BSON", "UUID", "FLOAT16", "VARIANT", "GEOMETRY", "GEOGRAPHY"};
      const int index = choice - json - 1;
      node.unreadable_type = index >= 0 && index < std::ssize(later) ? later.at(index) : "of a later Parquet";
    }
  }
  return Group::plain;
}

// The rules for older layouts are those of "LogicalTypes.md" in Parquet's specification.
void shape_group(Node& node, Group group) {
  node.shape = Shape::object;
  if (group == Group::plain) return;
  const bool wraps = node.children.size() == 1 && node.children[0].repetition == Repetition::repeated;
  // Some writers annotate a map's entries as they do the map.
  if (!wraps && group == Group::map && node.repetition == Repetition::repeated) return;
  if (!wraps) refuse_damage("a list or a map has no repeated field");

  node.shape = Shape::wrapper;
  Node& repeated = node.children[0];
  if (repeated.shape != Shape::object) return;
  if (group == Group::map && repeated.children.size() == 2) repeated.shape = Shape::entry;
  if (repeated.children.size() == 1 && repeated.children[0].repetition != Repetition::repeated &&
      repeated.name != "array" && repeated.name != node.name + "_tuple") {
    repeated.shape = Shape::wrapper;
  }
}

class SchemaReader {
 public:
  explicit SchemaReader(Struct::List elements) : elements_(elements) {}

  Node read_root() {
    Node root{.shape = Shape::object};
    read_children(root, next().count(SchemaElement::children), 1);
    if (elements_.size > 0) refuse_damage("its schema has fields outside the root");
    return root;
  }

 private:
  Struct next() {
    if (elements_.size-- == 0) refuse_damage("its schema lacks fields");
    return Struct(elements_.structs);
  }

  void read_children(Node& node, uint64_t count, int depth) {
    if (depth > records::most_depth) refuse("the schema nests more than {} levels deep", records::most_depth);
    for (; count > 0; --count) node.children.push_back(read_node(node.levels, depth));
    node.end_leaf = leaves_;
  }

  Node read_node(Levels levels, int depth) {
    const Struct element = next();
    const uint64_t repetition = element.count(SchemaElement::repetition);
    if (repetition > 2) refuse_damage("a field is neither required, optional nor repeated");
    Node node{.name = std::string(element.text(SchemaElement::name)),
              .repetition = static_cast<Repetition>(repetition),
              .levels = levels,
              .first_leaf = leaves_};
    if (node.repetition != Repetition::required) ++node.levels.definition;
    if (node.repetition == Repetition::repeated) ++node.levels.repetition;

    Group group = Group::plain;
    if (element.has(SchemaElement::logical_type)) {
      group = apply_logical_type(node, element.child(SchemaElement::logical_type));
    } else if (element.has(SchemaElement::converted_type)) {
      group = apply_converted_type(node, element.integer(SchemaElement::converted_type));
    }
    if (element.has(SchemaElement::children) && element.count(SchemaElement::children) > 0) {
      read_children(node, element.count(SchemaElement::children), depth + 1);
      shape_group(node, group);
    } else {
      make_leaf(node, element.count(SchemaElement::type));
    }
    return node;
  }

  void make_leaf(Node& node, uint64_t type) {
    if (type > static_cast<uint64_t>(Physical::fixed_bytes)) refuse_damage("a column has no known type");
    node.physical = static_cast<Physical>(type);
    if (node.physical == Physical::fixed_bytes && node.unreadable_type.empty()) {
      node.unreadable_type = "FIXED_LEN_BYTE_ARRAY";
    }
    node.end_leaf = ++leaves_;
    if (leaves_ > records::most_columns)
      refuse("has more than {} columns", format_count(records::most_columns));
  }

  Struct::List elements_;
  size_t leaves_ = 0;
};

void append_date(std::string& json, int64_t day) {
  constexpr int64_t reach = 10'000'000;  // about as far as the calendar of <chrono> goes
  if (day < -reach || day > reach) refuse("a date is more than 27,000 years away");
  const std::chrono::year_month_day date{std::chrono::sys_days(std::chrono::days(day))};
  json += fmt::format("{:04}-{:02}-{:02}", static_cast<int>(date.year()), static_cast<unsigned>(date.month()),
                      static_cast<unsigned>(date.day()));
}

// `ticks` count from the start of `day`.
void append_moment(std::string& json, int64_t day, int64_t ticks, int64_t per_second) {
  const int64_t per_day = per_second * 86400;
  day += ticks / per_day - (ticks % per_day < 0 ? 1 : 0);
  ticks = (ticks % per_day + per_day) % per_day;
  const int64_t second = ticks / per_second;
  json += '"';
  append_date(json, day);
  json += fmt::format("T{:02}:{:02}:{:02}", second / 3600, second / 60 % 60, second % 60);
  const int64_t nanoseconds = ticks % per_second * (1'000'000'000 / per_second);
  if (nanoseconds != 0) json += fmt::format(".{:06}", nanoseconds / 1000);
  if (nanoseconds % 1000 != 0) json += fmt::format("{:03}", nanoseconds % 1000);
  json += '"';
}

template <typename Integer>
void append_integer(std::string& json, Integer value, Meaning meaning) {
  switch (meaning) {
    case Meaning::json:
    case Meaning::plain: json += fmt::format_int(value).c_str(); break;
    case Meaning::natural:
      json += fmt::format_int(static_cast<std::make_unsigned_t<Integer>>(value)).c_str();
      break;
    case Meaning::milliseconds: append_moment(json, 0, value, 1'000); break;
    case Meaning::microseconds: append_moment(json, 0, value, 1'000'000); break;
    case Meaning::nanoseconds: append_moment(json, 0, value, 1'000'000'000); break;
    case Meaning::date:
      json += '"';
      append_date(json, value);
      json += '"';
  }
}

// A whole number keeps its point, since a template prints 1.0 and 1 differently.
void append_real(std::string& json, double value) {
  const std::string text = std::isfinite(value) ? fmt::format("{}", value) : "null";
  json += text;
  if (text.find_first_not_of("-0123456789") == std::string::npos) json += ".0";
}

// The parser would pass over a byte order mark, and stop at a zero.
void append_text(std::string& json, std::string_view text, const Node& leaf) {
  if ((leaf.name == "bytes" || starts_as_image(text)) && records::find_bad_utf8(text)) {
    json += R"({"base64":")";
    append_base64(json, text);
    json += "\"}";
  } else if (leaf.meaning == Meaning::json && !text.starts_with('\xef') &&
             text.find('\0') == std::string_view::npos && Json::accept(text)) {
    json += text;
  } else {
    records::append_json_string(json, text);
  }
}

}  // namespace

Node read_schema(Struct::List elements) { return SchemaReader(elements).read_root(); }

void append_value(std::string& json, const Node& leaf, std::string_view bytes) {
  Cursor cursor(bytes);
  switch (leaf.physical) {
    case Physical::boolean: json += cursor.number<uint8_t>() != 0 ? "true" : "false"; break;
    case Physical::int32: append_integer(json, cursor.number<int32_t>(), leaf.meaning); break;
    case Physical::int64: append_integer(json, cursor.number<int64_t>(), leaf.meaning); break;
    case Physical::float32: append_real(json, cursor.number<float>()); break;
    case Physical::float64: append_real(json, cursor.number<double>()); break;
    case Physical::bytes:
    case Physical::fixed_bytes: append_text(json, bytes, leaf); break;
    case Physical::int96: {
      constexpr int64_t julian_day_of_1970 = 2'440'588;
      const auto nanoseconds = cursor.number<int64_t>();
      append_moment(json, cursor.number<int32_t>() - julian_day_of_1970, nanoseconds, 1'000'000'000);
    }
  }
}

}  // namespace hone::parquet
