#include "models/catalogue.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <nlohmann/json.hpp>

#include "base/words.h"

namespace hone {

const char* catalogue_text();  // the build makes it of catalogue.json

namespace {

using Names = std::vector<std::string>;

std::vector<CatalogueEntry> read_catalogue() {
  std::vector<CatalogueEntry> entries;
  Json configs;
  for (const Json& fields : Json::parse(catalogue_text())) {
    const std::string name = fields.at("name");
    Json config = fields.at("config");
    if (fields.contains("like")) {
      config = configs.at(fields["like"].get<std::string>());
      config.merge_patch(fields["config"]);
    }
    configs[name] = config;
    const Names tags = fields.value("tags", Names{});
    const Names repos = fields.value("repos", Names(tags.size(), name));
    std::vector<MadName> mad_names(tags.size());
    for (size_t i = 0; i < tags.size(); ++i) mad_names[i] = {tags[i], repos.at(i)};
    entries.push_back({name, fields.value("hub_id", ""), mad_names, fields.value("mad_modes", Names{}),
                       Fields(config, name), fields.value("aliases", Names{})});
  }
  return entries;
}

std::string in_lower_case(std::string_view name) {
  std::string lower(name);
  std::ranges::transform(lower, lower.begin(), [](unsigned char letter) { return std::tolower(letter); });
  return lower;
}

Names names_of(const CatalogueEntry& entry) {
  Names names{in_lower_case(entry.name)};
  for (const auto& [tag, repo] : entry.mad_names) names.insert(names.end(), {tag, in_lower_case(repo)});
  std::ranges::transform(entry.aliases, std::back_inserter(names), in_lower_case);
  return names;
}

const CatalogueEntry* entry_named(std::string_view name) {
  for (const CatalogueEntry& entry : catalogue()) {
    if (std::ranges::count(names_of(entry), in_lower_case(name)) > 0) return &entry;
  }
  return nullptr;
}

// A run's --output_dir may have the name of its model, and is no model until the run ends.
bool is_model_on_disk(const Path& path) {
  constexpr std::array marks{"config.json", "model_index.json", "adapter_config.json", "tokenizer.json"};
  return is_file(path) ||
         std::ranges::any_of(marks, [&](const char* name) { return is_present(path / name); });
}

}  // namespace

const std::string& CatalogueEntry::repo_for(std::string_view spelling) const {
  const std::string lower = in_lower_case(spelling);
  for (const MadName& mad : mad_names) {
    if (lower == mad.tag || lower == in_lower_case(mad.repo)) return mad.repo;
  }
  return mad_names.empty() ? name : mad_names.front().repo;
}

const std::vector<CatalogueEntry>& catalogue() {
  static const std::vector<CatalogueEntry> entries = read_catalogue();
  return entries;
}

const CatalogueEntry* find_in_catalogue(const std::string& name) {
  return is_model_on_disk(name) ? nullptr : entry_named(name);
}

std::optional<std::string> nearest_in_catalogue(std::string_view name) {
  Names known;
  for (const CatalogueEntry& entry : catalogue())
    std::ranges::copy(names_of(entry), std::back_inserter(known));
  const std::optional<std::string> nearest = nearest_word(in_lower_case(name), known);
  return nearest ? std::optional(entry_named(*nearest)->name) : std::nullopt;
}

}  // namespace hone
