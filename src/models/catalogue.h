// Published models by name, with configs that need no download. The facts are in catalogue.json, where an
// entry that is `like` an earlier one gives only the fields that differ.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/fields.h"

namespace hone {

// What ROCm's MAD benchmarks call a model.
struct MadName {
  std::string tag;
  std::string repo;  // in the file, one of `repos` for each of `tags`, or else the entry's own name
};

struct CatalogueEntry {
  // MAD's `model_repo` for the entry, when it was asked for by this name.
  [[nodiscard]] const std::string& repo_for(std::string_view spelling) const;

  std::string name;
  std::string hub_id;  // a recommender has none
  std::vector<MadName> mad_names;
  std::vector<std::string> mad_modes;
  Fields config;  // the fields that shape the arithmetic
  std::vector<std::string> aliases;
};

const std::vector<CatalogueEntry>& catalogue();

// By any of its names, in any case. Null if there is none, or if a file or a model's folder has that name.
const CatalogueEntry* find_in_catalogue(const std::string& name);

// The name of the catalogue that this is most likely a misspelling of, if any is close.
std::optional<std::string> nearest_in_catalogue(std::string_view name);

}  // namespace hone
