#include "base/model_files.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/json.h"

namespace hone {

bool stays_in_folder(std::string_view name) {
  // Windows reads a backslash as a separator, and a colon as the end of a drive's name.
  const auto is_unsafe = [](unsigned char letter) { return letter < ' ' || letter == '\\' || letter == ':'; };
  if (std::ranges::any_of(name, is_unsafe)) return false;
  while (true) {
    const std::string_view part = name.substr(0, name.find('/'));
    if (part.empty() || part == "." || part == "..") return false;
    if (part.size() == name.size()) return true;
    name.remove_prefix(part.size() + 1);
  }
}

std::map<std::string, std::string> read_weight_index(const Path& index) {
  const std::string place = index.string();
  const std::string text = read_file(index);
  check_json_depth(text, place);
  nlohmann::json root;  // not Json: a mixture of experts can have 100,000 tensors
  try {
    root = nlohmann::json::parse(text);
  } catch (const nlohmann::json::exception& error) {
    refuse("{}: not valid JSON: {}", place, json_cause(error));
  }

  const auto weight_map = root.find("weight_map");
  if (weight_map == root.end() || !weight_map->is_object() || weight_map->empty()) {
    refuse(R"({}: expected a "weight_map" that gives the file of each tensor)", place);
  }
  std::map<std::string, std::string> shards;
  for (const auto& [tensor, shard] : weight_map->items()) {
    if (!shard.is_string()) refuse("{}: the file of {} is not a string", place, json_excerpt(tensor));
    const auto& name = shard.get_ref<const std::string&>();
    if (!stays_in_folder(name)) {
      refuse("{}: {} is not the name of a file inside the model's folder", place, json_excerpt(name));
    }
    shards.emplace(tensor, name);
  }
  return shards;
}

}  // namespace hone
