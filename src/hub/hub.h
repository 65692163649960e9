// From the name of a model to a folder that holds its files.
#pragma once

#include <string>

#include "base/file.h"
#include "hub/settings.h"

namespace hone {

// Which files to fetch. Those in brackets are fetched if the model has them.
struct ModelParts {
  bool config = false;     // config.json (generation_config.json)
  bool tokenizer = false;  // tokenizer.json (tokenizer_config.json, special_tokens_map.json, a chat template)
  bool weights = false;    // the first of `weight_sources` that it has, and an index's shards
  bool adapter = false;    // adapter_config.json, and the first of `adapter_sources`
  bool processor = false;  // (preprocessor_config.json, processor_config.json, chat_template.json)

  // The first three are then of this part of a diffusers pipeline. Without it, a pipeline's config is its
  // index.
  std::string folder;
};

// Returns a local folder as it is. Any other name is a Hub id: the parts are fetched into the Hugging Face
// cache, all from one commit, and the result is the snapshot's folder, whose name is that commit.
// Throws InputError if the name, the model or the rights to it are wrong, and RunError if the network fails.
Path locate_model(const std::string& name, const ModelParts& parts, const std::string& revision = "main");

// The same, with settings that do not come from the environment.
Path locate_model(const std::string& name, const ModelParts& parts, const std::string& revision,
                  const hub::Settings& settings);

}  // namespace hone
