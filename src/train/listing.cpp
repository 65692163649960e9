// The `models` command.
#include "models/diffusion/pipeline.h"
#include "models/recommender.h"
#include "train/commands.h"
#include "train/network.h"

namespace hone {

std::vector<ListedModel> list_models() {
  std::vector<ListedModel> models;
  for (const CatalogueEntry& entry : catalogue()) {
    if (recommender_type(entry.config)) {
      const Recommender model = read_recommender(entry.config);
      const Network network({.model = model.part()});
      models.push_back({&entry, entry.config.text("model_type"), network.parameters.count(),
                        network.parameters.declared().layers, model.stacks.back().width,
                        model.stacks.back().rows(), 0, false});
      continue;
    }
    if (is_pipeline(entry.config)) {
      const DiffusionModel model = read_pipeline(entry.config);
      const Network network({.model = model.denoiser.part});
      models.push_back({&entry, model.type, network.parameters.count(), network.parameters.declared().layers,
                        model.denoiser.width, model.text_encoders.back().vocabulary, model.text_length});
      continue;
    }
    const LanguageModel model = read_model(entry.config);
    const Network network({.model = model, .longest = 1});
    models.push_back({.entry = &entry,
                      .type = entry.config.text("model_type"),
                      .parameters = network.parameters.count(),
                      .layers = layers_of(network.form),
                      .width = model.width,
                      .vocabulary = model.vocabulary,
                      .max_positions = model.max_positions});
  }
  return models;
}

}  // namespace hone
