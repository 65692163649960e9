// The catalogue's names, and what `bench` does for ROCm's MAD.
#include <set>
#include <sstream>

#include "commands.h"
#include "models/catalogue.h"

namespace hone::test {
namespace {

class Catalogue : public Commands {
 protected:
  // A name that goes to the Hub fails at once.
  void SetUp() override {
    setenv("HF_HUB_OFFLINE", "1", 1);
    setenv("HF_HUB_CACHE", (folder / "hub").c_str(), 1);
  }
  void TearDown() override {
    for (const char* name : {"HF_HUB_OFFLINE", "HF_HUB_CACHE"}) unsetenv(name);
  }

  static const Json& listing() {
    static const Json models = result_of({"models"});
    return models;
  }

  static Words plan_of(const std::string& name) {
    return {"plan", "--model", name, "--target", "gfx942", "--per_device_train_batch_size", "1"};
  }

  [[nodiscard]] Words bench() const {
    return with_model("bench") + Words{"--max_steps", "1", "--max_seq_length", "8", "--csv", csv};
  }

  [[nodiscard]] std::vector<Words> csv_rows() const {
    std::vector<Words> all;
    std::istringstream lines(read_file(csv));
    for (std::string line; std::getline(lines, line);) {
      std::istringstream fields(line);
      all.emplace_back();
      for (std::string field; std::getline(fields, field, ',');) all.back().push_back(field);
    }
    return all;
  }

  Path csv = folder / "results/perf.csv";
};

TEST_F(Catalogue, ItHasThePublishedConfigsAndTheirSizes) {
  if (!corpus()) GTEST_SKIP() << "HONE_CORPUS is not set";
  // It leaves these to their defaults.
  const std::set<std::string> usual{"hidden_act",   "activation_function", "layer_types", "moe_layer_freq",
                                    "scoring_func", "embedding_fraction",  "norm_type",   "attn_type"};
  const Json published = read_json_object(*corpus() / "configs.json");
  for (const auto& [name, config] : published.items()) {
    const auto listed =
        std::ranges::find(listing(), name, [](const Json& it) { return it["name"].get<std::string>(); });
    ASSERT_NE(listed, listing().end()) << name;
    EXPECT_EQ(listed->at("parameters"), config["_parameters"]) << name;
    const Json ours = listed->at("config").flatten();
    const Json theirs = config.flatten();
    for (const auto& [key, value] : theirs.items()) {
      const bool is_usual =
          value.is_null() || value == false || value == 0 || key.starts_with("/_") ||
          std::ranges::any_of(Path(key), [&](const Path& part) { return usual.contains(part); });
      if (ours.contains(key) || !is_usual) {
        EXPECT_EQ(ours.value(key, Json()), value) << name << key;
      }
    }
  }
}

// transformers and diffusers build models of these sizes from the same configs.
TEST_F(Catalogue, ItCountsTheParametersThatTheModelsDeclare) {
  std::map<std::string, int64_t> sizes;
  for (const Json& listed : listing()) sizes[listed["name"]] = listed["parameters"];
  EXPECT_THAT(sizes,
              testing::IsSupersetOf(std::map<std::string, int64_t>{{"Llama-3.1-8B", 8'030'261'248},
                                                                   {"DeepSeek-V2-236B", 235'741'434'880},
                                                                   {"Qwen3-30B-A3B", 30'532'122'624},
                                                                   {"Llama-3.2-Vision-11B", 10'670'220'835},
                                                                   {"Llama-3.2-Vision-90B", 88'593'355'323},
                                                                   {"SDXL", 2'567'463'684},
                                                                   {"FLUX.1-dev", 11'901'408'320},
                                                                   {"MPT-7B", 6'649'286'656}}));
  EXPECT_THAT(hone({"models"}).out,
              testing::HasSubstr("Qwen3-8B: qwen3, 8,190,735,360 parameters, 36 layers of width 4,096\n"
                                 "  on the Hub: Qwen/Qwen3-8B\n"));
}

TEST_F(Catalogue, EachModelPlansInEachMode) {
  for (const Json& listed : listing()) {
    for (const Json& mode : listed["modes"]) {
      const Words words = plan_of(listed["name"]) + Words{"--mode", mode};
      const bool draws = listed["config"].contains("_class_name");
      const bool is_shortened = !draws && !listed["hub_id"].is_null();
      const Json plan = result_of(words + (draws          ? Words{"--aspect_buckets", "false"}
                                           : is_shortened ? Words{"--layers", "4"}
                                                          : Words{}));
      EXPECT_EQ(plan["fits"], true) << listed["name"] << mode;
      EXPECT_EQ(plan.value("model_layers", Json()), is_shortened ? listed["shape"]["layers"] : Json());
    }
  }
}

TEST_F(Catalogue, EachOfMadsNamesLeadsToItsModelInAnyCase) {
  for (const CatalogueEntry& entry : catalogue()) {
    EXPECT_EQ(find_in_catalogue(entry.name), &entry);
    for (const auto& [tag, repo] : entry.mad_names) {
      EXPECT_EQ(find_in_catalogue(tag), &entry) << tag;
      EXPECT_EQ(find_in_catalogue(repo), &entry) << repo;
      EXPECT_EQ(entry.repo_for(tag), repo);
    }
  }
  EXPECT_EQ(find_in_catalogue("QWEN3-32B")->repo_for("QWEN3-32B"), "Qwen3-32");
  const Outcome outcome = hone(plan_of("pyt_train_llama-3.2-1b") + Words{"--mode", "finetune_fw"});
  EXPECT_THAT(outcome.out, testing::HasSubstr("training 1,235,814,400 of 1,235,814,400"));
  EXPECT_THAT(outcome.err, testing::HasSubstr("stands for Llama-3.2-1B"));
}

TEST_F(Catalogue, AFolderOfTheSameNameWins) {
  const Json expected = result_of(plan_of(model));
  const Path before = std::filesystem::current_path();
  rename(model, folder / "Qwen3-8B");
  current_path(folder.path());
  EXPECT_EQ(result_of(plan_of("Qwen3-8B")), expected);
  current_path(before);
}

TEST_F(Catalogue, WhatItLacksIsSaid) {
  for (const Words& command : {Words{"train", "--dataset", rows}, Words{"prepare", "--dataset", rows},
                               Words{"eval", "--dataset", rows}, Words{"generate", "--prompt", "a"},
                               Words{"export", "--output", output}}) {
    expect_refused(command + Words{"--model", "Qwen3-8B"}, {"no weights", "--model Qwen/Qwen3-8B"});
  }
  expect_refused(plan_of("lama-3.1-8b"), {"Did you mean Llama-3.1-8B?"});
  for (const char* id : {"gpt2", "Qwen/Qwen3-8B"})
    EXPECT_THAT(hone(plan_of(id)).err, testing::Not(testing::HasSubstr("Did you mean")));
}

TEST_F(Catalogue, PretrainingTakesTheHubsTokenizerUnlessAnotherIsGiven) {
  const Words prepare{"prepare", "--model", "GPT-Neo-125M", "--mode", "pretrain", "--dataset", rows};
  expect_refused(prepare, {"EleutherAI/gpt-neo-125m: HF_HUB_OFFLINE"});
  EXPECT_GT(result_of(prepare + Words{"--tokenizer", model})["windows"], 0);
}

TEST_F(Catalogue, AShortenedModelIsThatOfAConfigWithFewerLayers) {
  const TempFolder other;
  const Words timing{"bench", "--device", "cpu", "--max_steps", "1", "--max_seq_length", "8", "--model"};
  const Json expected = result_of(timing + Words{tiny_model(other, "llama3", R"({"num_hidden_layers": 1})")});
  const Json shortened = result_of(bench() + Words{"--layers", "1"});
  for (const char* key : {"grad_norm", "device_bytes"}) EXPECT_EQ(shortened[key], expected[key]);
  EXPECT_EQ(shortened["layers"], 1);
  EXPECT_FALSE(expected.contains("layers"));
  EXPECT_EQ(csv_rows().back().front(), model.string() + "-1-of-2-layers");
  EXPECT_THAT(hone(bench() + Words{"--layers", "1"}).out,
              testing::HasSubstr("shortened to 1 of its 2 layers"));

  EXPECT_FALSE(result_of(bench() + Words{"--layers", "2"}).contains("layers"));
  expect_refused(bench() + Words{"--layers", "3"}, {"--layers is 3", "only 2"});
  expect_refused(train() + Words{"--layers", "1"}, {"not of hone train"});
}

TEST_F(Catalogue, TheCsvHasOneHeaderAndTheMetricsOfEachMode) {
  using testing::ElementsAre;
  const Json lora = result_of(bench());
  const Json peft =
      result_of(bench() + Words{"--mode", "HF_finetune_lora", "--gradient_accumulation_steps", "2"});
  const Json fresh = result_of(bench() + Words{"--mode", "HF_pretrain", "--bf16"});
  const auto row = [&](double value, const char* metric, const char* mode, const char* precision = "FP32") {
    return Words{model, fmt::format("{:.8g}", value), metric, mode, precision, "8", "8", "CPU", "1"};
  };
  EXPECT_THAT(
      csv_rows(),
      ElementsAre(Words{"model", "performance", "metric", "mode", "precision", "batch_size", "seq_len",
                        "device", "num_gpus"},
                  row(lora["device_bytes"].get<double>() / (1 << 30), "max_memory_alloc", "finetune_lora"),
                  row(lora["tokens_per_s"], "avg_tokens_per_s_per_gpu", "finetune_lora"),
                  row(16 / peft["step_s"].get<double>(), "train_samples_per_s", "HF_finetune_lora"),
                  row(fresh["tokens_per_s"], "tok_per_s_per_gpu", "HF_pretrain", "BF16"),
                  row(fresh["tflops"], "TFLOPS_per_gpu", "HF_pretrain", "BF16")));
}

TEST_F(Catalogue, AnOlderCsvKeepsItsColumnsAndAnotherFileIsLeftAlone) {
  folder.write(csv, "\xef\xbb\xbfmodel,performance,metric,mode\r\nm,1,x,pretrain");
  result_of(bench());
  EXPECT_THAT(csv_rows(), testing::AllOf(testing::SizeIs(4), testing::Each(testing::SizeIs(4))));
  folder.write(csv, "text\nhello\n");
  expect_refused(bench(), {csv, "other columns"});
  EXPECT_EQ(read_file(csv), "text\nhello\n");
  expect_refused(bench() + Words{"--csv", folder.path()}, {"not a regular file"});
}

}  // namespace
}  // namespace hone::test
