#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/units.h"
#include "base/words.h"
#include "cli/reports.h"
#include "train/commands.h"

namespace hone::cli {

int run_models(const Request& request) {
  const std::vector<std::string> modes{"lora", "qlora", "full", "pretrain"}, whole_modes{"full", "pretrain"};
  Json json = Json::array();
  std::string text;
  for (const ListedModel& model : list_models()) {
    const CatalogueEntry& entry = *model.entry;
    const std::string& type = model.type;
    std::vector<std::string> tags(entry.mad_names.size());
    std::ranges::transform(entry.mad_names, tags.begin(), &MadName::tag);
    json.push_back({{"name", entry.name},
                    {"model_type", type},
                    {"parameters", model.parameters},
                    {"modes", model.takes_lora ? modes : whole_modes},
                    {"hub_id", entry.hub_id.empty() ? Json() : Json(entry.hub_id)},
                    {"shape",
                     {{"layers", model.layers},
                      {"width", model.width},
                      {"vocabulary", model.vocabulary},
                      {"max_positions", model.max_positions}}},
                    {"mad_tags", tags},
                    {"mad_modes", entry.mad_modes},
                    {"config", entry.config.json()}});
    text += fmt::format("{}: {}, {} parameters, {} layers {} width {}\n", entry.name, type,
                        format_count(model.parameters), model.layers,
                        model.takes_lora ? "of" : "over tables of", format_count(model.width));
    if (!entry.hub_id.empty()) text += fmt::format("  on the Hub: {}\n", entry.hub_id);
    if (!tags.empty()) text += fmt::format("  in MAD: {}, for {}\n", list_of(tags), list_of(entry.mad_modes));
  }
  report(request, json,
         fmt::format("{}\nEach takes --mode {}; recommenders only the last two.\nA name or a tag is a "
                     "--model for plan, bench and --mode "
                     "pretrain. For weights, give the Hub id.",
                     text, list_of(modes, "or")));
  return 0;
}

}  // namespace hone::cli
