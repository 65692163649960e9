// Reading configs. The arithmetic of each family is held to transformers in tests/train/parity_test.cpp.
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "graph/place.h"
#include "models/model.h"
#include "support/errors.h"
#include "support/files.h"

namespace hone {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

struct Built {
  explicit Built(const Json& config) {
    const LanguageModel model = read_model({config, "config.json"});
    Context context{.graph = graph, .dtype = DType::bf16, .longest = 1};
    context.places = graph.temporary(DType::i32, 1, place_width);
    const Tensor hidden = model.hidden_states(Scope(context), graph.temporary(DType::i32, 1, 1));
    static_cast<void>(model.head(Scope(context), hidden));
    for (const Weight& weight : context.declared.weights) {
      for (const Parameter& parameter : weight.parameters) parameters += parameter.size();
    }
    for (const Op& op : graph.segments.front().ops) {
      if (const auto* attention = std::get_if<Attention>(&op)) windows.push_back(attention->form.window);
    }
  }

  Graph graph;
  int64_t parameters = 0;
  std::vector<int> windows;
};

Json fixture(const char* family, const char* patch = "{}") {
  Json config = read_json_object(test::source_path("tests/fixtures/models") / family / "config.json");
  config.update(Json::parse(patch));
  return config;
}

TEST(Config, AWindowIsOnOnlyWhereTheFamilySaysSo) {
  EXPECT_THAT(Built(fixture("mistral", R"({"sliding_window": 9})")).windows, ElementsAre(9, 9));
  EXPECT_THAT(Built(fixture("mistral", R"({"sliding_window": null})")).windows, ElementsAre(0, 0));
  EXPECT_THAT(Built(fixture("qwen2", R"({"sliding_window": 9, "use_sliding_window": false})")).windows,
              ElementsAre(0, 0));
  EXPECT_THAT(
      Built(fixture("qwen2",
                    R"({"sliding_window": 9, "layer_types": ["sliding_attention", "full_attention"]})"))
          .windows,
      ElementsAre(9, 0));
  EXPECT_THAT(
      Built(fixture("gpt_neo", R"({"window_size": 9, "attention_types": [[["local"], 1], [["global"], 1]],
                                   "attention_layers": null})"))
          .windows,
      ElementsAre(9, 0));
}

TEST(Config, WhatIsBrokenOrNotImplementedIsRefusedByName) {
  const std::vector<std::array<const char*, 3>> cases{
      {"llama3", R"({"model_type": "bert"})", "model_type"},
      {"llama3", R"({"hidden_size": null})", "hidden_size"},
      {"llama3", R"({"hidden_size": "24"})", "hidden_size"},
      {"llama3", R"({"vocab_size": 18446744073709551615})", "vocab_size"},
      {"llama3", R"({"num_key_value_heads": 4})", "num_key_value_heads"},
      {"llama3", R"({"head_dim": 7})", "even"},
      {"llama3", R"({"hidden_act": "mish"})", "mish"},
      {"llama3", R"({"quantization_config": {"bits": 4}})", "quantization_config"},
      {"llama3", R"({"is_causal": false})", "is_causal"},
      {"gpt2", R"({"num_attention_heads": 1})", "n_head"},
      {"gpt_neo", R"({"attention_layers": ["local", "local"]})", "attention_layers"},
      {"qwen2", R"({"layer_types": ["full_attention"]})", "layer_types"},
      {"gpt2", R"({"n_head": 5})", "n_head"},
      {"gpt2", R"({"add_cross_attention": true})", "add_cross_attention"},
      {"gpt_neo", R"({"attention_types": [[["global"], 99999999999]]})", "num_layers"},
      {"gpt_neo", R"({"attention_types": "global"})", "attention_types"}};
  for (const auto& entry : cases) {
    EXPECT_THAT(test::refusal([&] { Built{fixture(entry[0], entry[1])}; }),
                AllOf(HasSubstr("config.json"), HasSubstr(entry[2])));
  }
}

TEST(Config, NoValueOfAnyFieldDoesWorseThanBeRefused) {
  const Json values =
      Json::parse(R"([null, true, -1, 0, 1, 0.5, 1e300, 1000, "x", [], [1], {}, {"factor": 0}])");
  int accepted = 0;
  for (const char* family : {"gpt2", "gpt_neo", "llama3", "mistral", "qwen2", "qwen3"}) {
    const Json sound = fixture(family);
    for (const auto& field : sound.items()) {
      for (const Json& value : values) {
        Json config = sound;
        config[field.key()] = value;
        if (value == 1000 && field.key().find("layer") != std::string::npos) continue;  // sound, but slow
        EXPECT_NO_THROW(test::refusal([&] { accepted += Built(config).parameters > 0 ? 1 : 0; })) << config;
      }
    }
  }
  EXPECT_GT(accepted, 0);
}

TEST(Config, PublishedModelsHaveTheirKnownSizes) {
  if (!test::corpus()) GTEST_SKIP() << "HONE_CORPUS is not set";
  int checked = 0;
  for (const Json& config : read_json_object(*test::corpus() / "configs.json")) {
    const std::string type = config.is_object() ? config.value("model_type", "") : "";
    if (type != "llama" && type != "qwen2" && type != "qwen3" && type != "gpt_neo") continue;
    EXPECT_EQ(Built(config).parameters, config["_parameters"]) << config;
    ++checked;
  }
  EXPECT_GT(checked, 10);
}

}  // namespace
}  // namespace hone
