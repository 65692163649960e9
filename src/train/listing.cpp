// The `models` command.
#include "train/commands.h"
#include "train/network.h"

namespace hone {

std::vector<ListedModel> list_models() {
  std::vector<ListedModel> models;
  for (const CatalogueEntry& entry : catalogue()) {
    const LanguageModel model = read_model(entry.config);
    const Network network({.model = model, .longest = 1});
    models.push_back({.entry = &entry,
                      .parameters = network.parameters.count(),
                      .layers = layers_of(network.form),
                      .width = model.width,
                      .vocabulary = model.vocabulary,
                      .max_positions = model.max_positions});
  }
  return models;
}

}  // namespace hone
