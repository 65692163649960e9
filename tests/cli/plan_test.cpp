// The plan, and runs that must fit a limit.
#include <iterator>
#include <nlohmann/json.hpp>
#include <set>
#include <sstream>

#include "commands.h"
#include "formats/safetensors.h"

namespace hone::test {
namespace {

constexpr int64_t gibibyte = 1 << 30;

class Planning : public Commands {
 protected:
  // The build folder is on a disk, where a temporary folder may not be.
  void SetUp() override { setenv("XDG_CACHE_HOME", std::filesystem::absolute("cache").c_str(), 1); }
  void TearDown() override { unsetenv("XDG_CACHE_HOME"); }

  static Json answer(const Words& arguments, int status = 0) {
    const Outcome outcome = hone(arguments + Words{"--json"});
    EXPECT_EQ(outcome.status, status) << outcome.err;
    return Json::parse(outcome.out);
  }

  // Llama 3.1 8B's layers, but only a few of them, on a card that is not here.
  [[nodiscard]] Words large_plan() const {
    const Path config = folder.write("large/config.json", R"({"model_type": "llama", "vocab_size": 128256,
        "hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 6, "num_attention_heads": 32,
        "num_key_value_heads": 8, "max_position_embeddings": 131072})");
    return {"plan", "--model", config, "--target", "gfx1101", "--per_device_train_batch_size", "1"};
  }

  [[nodiscard]] std::string adapter_bytes() const { return read_file(output / "adapter_model.safetensors"); }
};

TEST_F(Planning, ItNeedsNoWeightsAndItsBreakdownAddsUp) {
  const Json plan = answer(large_plan());
  EXPECT_EQ(plan["fits"], true);
  EXPECT_EQ(plan["parameters"], 6 * 218'112'000LL + 2 * 128'256LL * 4096 + 4096);
  EXPECT_EQ(plan["trainable_parameters"], 6 * 1'310'720);
  EXPECT_EQ(plan["host_bytes"], 0);
  EXPECT_EQ(plan["breakdown"]["gradients"], 4 * 6 * 1'310'720);
  int64_t total = 0;
  for (const Json& bytes : plan["breakdown"]) total += bytes.get<int64_t>();
  EXPECT_EQ(plan["device_bytes"], total);

  const Json quantized = answer(large_plan() + Words{"--mode", "qlora"});
  const auto saved =
      plan["breakdown"]["weights"].get<double>() - quantized["breakdown"]["weights"].get<double>();
  EXPECT_NEAR(16 - 8 * saved / (6 * 218'103'808.0), 4.127, 0.001);
  expect_refused(large_plan() + Words{"--target", "gfx9000"}, {"gfx9000"});
}

TEST_F(Planning, ItKeepsWithinBothLimitsAndUsesTheDiskOnlyWhenItMust) {
  const Words run = large_plan() + Words{"--mode", "qlora", "--memory", "2.4GiB"};
  const Json ample = answer(run);
  EXPECT_LE(ample["device_bytes"], 1.4 * gibibyte);
  EXPECT_EQ(ample["disk_bytes"], 0);
  const Json tight = answer(run + Words{"--host_memory", "3.6GiB"});
  EXPECT_LE(tight["device_bytes"], 1.4 * gibibyte);
  EXPECT_LE(tight["host_bytes"], 2.6 * gibibyte);
  EXPECT_GT(tight["disk_bytes"], 0);
}

TEST_F(Planning, EachRemedyThatItOffersIsEnough) {
  const Words run =
      large_plan() + Words{"--max_seq_length", "8192", "--memory", "6.5GiB", "--offload", "none"};
  const Json plan = answer(run, 2);
  EXPECT_EQ(plan["fits"], false);
  EXPECT_GT(plan["device_bytes"], 5.5 * gibibyte);
  std::set<std::string> options;
  for (const std::string remedy : plan["remedies"]) {
    std::istringstream text(remedy.substr(0, remedy.find(',')));
    const Words words{std::istream_iterator<std::string>(text), {}};
    EXPECT_EQ(answer(run + words)["fits"], true) << remedy;
    options.insert(words.front());
  }
  EXPECT_THAT(options, testing::IsSupersetOf({"--mode", "--max_seq_length", "--memory", "--offload"}));
  EXPECT_THAT(hone(run).err,
              testing::AllOf(testing::HasSubstr("too little"), testing::HasSubstr("2 such cards")));
}

TEST_F(Planning, EachShardingDividesWhatItNamesAndSendsWhatARingWould) {
  const Words run = large_plan() + Words{"--mode", "full", "--gradient_accumulation_steps", "3"};
  const Json alone = answer(run)["breakdown"];
  const double copy = alone["weights"].get<double>() * 3 / 4;  // what a rank sends to gather them once
  for (const auto& [shard, kinds, copies] :
       {std::tuple("none", Words{}, 2.0), std::tuple("optimizer", Words{"gradients", "optimizer"}, 4.0),
        std::tuple("full", Words{"gradients", "optimizer", "weights"}, 7.66)}) {
    const Json plan = answer(run + Words{"--world_size", "4", "--shard", shard});
    EXPECT_EQ(plan["shard"], shard);
    for (const char* kind : {"weights", "gradients", "optimizer"}) {
      EXPECT_NEAR(alone[kind].get<double>() / plan["breakdown"][kind].get<double>(),
                  std::ranges::count(kinds, kind) > 0 ? 4 : 1, 1e-3)
          << shard << " " << kind;
    }
    // The backward pass gathers neither table, and they are 44.5% of the weights.
    EXPECT_NEAR(plan["sent_bytes"].get<double>() / copy, copies, 0.01) << shard;
  }
}

TEST_F(Planning, ItShardsOnlyAsMuchAsPays) {
  const Words run = large_plan() + Words{"--world_size", "4", "--offload", "none"};
  EXPECT_EQ(answer(run + Words{"--memory", "15GiB"})["shard"], "none");
  EXPECT_EQ(answer(run + Words{"--memory", "15GiB", "--mode", "full"})["shard"], "optimizer");
  EXPECT_EQ(answer(run + Words{"--memory", "10.5GiB", "--mode", "full"})["shard"], "full");
  EXPECT_THAT(answer(run + Words{"--memory", "15GiB", "--mode", "full", "--shard", "none"}, 2)["remedies"],
              testing::Contains("--shard auto"));
}

TEST_F(Planning, TheLargestLlamasFitTheirClustersWithNothingOnTheHost) {
  const Json models = read_json_object(source_path("bench/workloads.json"))["models"];
  for (const auto& [shape, mode, target, memory, ranks] :
       {std::array{"llama-3.1-70b", "full", "gfx942", "192GB", "8"},
        {"llama-3.1-70b", "full", "sm_90", "80GB", "32"},
        {"llama-3.1-405b", "qlora", "sm_90", "80GB", "8"}}) {
    const Path config = folder.write("large/config.json", models[shape].dump());
    const Json plan = answer({"plan", "--model", config, "--mode", mode, "--target", target, "--memory",
                              memory, "--world_size", ranks, "--max_seq_length", "8192",
                              "--per_device_train_batch_size", "1", "--offload", "none"});
    EXPECT_EQ(plan["fits"], true) << model;
    EXPECT_EQ(plan["host_bytes"], 0) << model;
  }
}

TEST_F(Planning, MegatronsKindsOfParallelismAreRefusedByName) {
  for (const std::string kind : {"tensor", "pipeline", "expert"})
    expect_refused(train() + Words{"--" + kind + "-model-parallel-size", "2"},
                   {"no " + kind + " parallelism"});
  expect_refused(train() + Words{"--context_parallel_size", "2"}, {"no context parallelism"});
  answer(large_plan() + Words{"--tensor-model-parallel-size", "1"});
}

TEST_F(Planning, TheHostMemoryThatItAsksForIsNearTheLeast) {
  const Words run = large_plan() + Words{"--memory", "2.4GiB", "--host_memory", "1.5GiB"};
  const std::string remedy = answer(run, 2)["remedies"].back();
  ASSERT_THAT(remedy, testing::StartsWith("--host_memory "));
  const double gibibytes = std::stod(remedy.substr(remedy.find(' ')));
  answer(run + Words{"--host_memory", std::to_string(gibibytes) + "GiB"});
  answer(run + Words{"--host_memory", std::to_string(0.85 * gibibytes) + "GiB"}, 2);
}

TEST_F(Planning, ItRecomputesForAnAdapterThatSkipsTheFirstLayers) {
  const Words run = large_plan() + Words{"--lora_target_modules",
                                         "layers.2.self_attn.q_proj",
                                         "--max_seq_length",
                                         "32768",
                                         "--offload",
                                         "none"};
  const int64_t least = answer(run + Words{"--recompute", "full"})["device_bytes"];
  answer(run + Words{"--memory", std::to_string(least + gibibyte)});
}

TEST_F(Planning, AnIntegratedGpuGainsNothingFromTheHost) {
  const Words run = large_plan() + Words{"--memory", "5GiB"};
  EXPECT_GT(answer(run)["host_bytes"], 0);
  EXPECT_EQ(answer(run + Words{"--target", "gfx1151"}, 2)["host_bytes"], 0);
}

TEST_F(Planning, ARunTakesTheBytesOfItsPlanWhateverItsData) {
  for (const Words& options : {Words{}, Words{"--mode", "qlora", "--offload", "all", "--optim", "adamw_8bit"},
                               Words{"--mode", "full", "--memory", "400KiB", "--eval_split", "1"}}) {
    const Json plan = answer(with_model("plan") + options);
    for (const Words& command : {train() + Words{"--overwrite_output_dir"}, with_model("bench")}) {
      const Json run = answer(command + options + Words{"--max_steps", "1"});
      EXPECT_EQ(run["device_bytes"], plan["device_bytes"]);
      EXPECT_EQ(run["host_bytes"], plan["host_bytes"]);
    }
  }
}

TEST_F(Planning, ATightLimitSplitsBatchesAndLeavesTheLoss) {
  const Words run = train() + Words{"--overwrite_output_dir", "--learning_rate", "0.01"};
  const Json roomy = answer(run);
  const std::string limit = std::to_string(roomy["device_bytes"].get<int64_t>() / 3);
  const Outcome tight = hone(run + Words{"--memory", limit, "--recompute", "none", "--json"});
  EXPECT_THAT(tight.err, testing::HasSubstr("plan: split batches"));
  EXPECT_NEAR(Json::parse(tight.out)["train_loss"], roomy["train_loss"], 1e-5);
}

TEST_F(Planning, WeightsThatStreamFromDiskGiveTheSameAdapter) {
  const Words options{"--mode", "qlora", "--per_device_train_batch_size", "1", "--lora_r", "1"};
  const Json leanest = answer(with_model("plan") + options + Words{"--host_memory", "1KiB"}, 2);
  const Words tight = options + Words{"--memory", leanest["device_bytes"].dump()};
  ASSERT_GT(answer(with_model("plan") + tight)["disk_bytes"], 0);
  answer(train() + tight);
  const std::string streamed = adapter_bytes();
  answer(train() + options + Words{"--overwrite_output_dir"});
  EXPECT_TRUE(adapter_bytes() == streamed);
  EXPECT_TRUE(std::filesystem::is_empty("cache/hone/weights"));
}

TEST_F(Planning, AnAdapterRemembersThatItsBaseWasQuantized) {
  answer(train() + Words{"--mode", "qlora"});
  EXPECT_EQ(TensorFiles::open(output / "adapter_model.safetensors").metadata().at("base_quantization"),
            "nf4");
  const Words with_adapter = eval() + Words{"--adapter", output};
  const Json loss = answer(with_adapter)["loss"];
  EXPECT_EQ(answer(with_adapter + Words{"--load_in_4bit", "--offload", "all"})["loss"], loss);
  const Outcome unquantized = hone(with_adapter + Words{"--load_in_4bit", "false", "--json"});
  EXPECT_NE(Json::parse(unquantized.out)["loss"], loss);
  EXPECT_THAT(unquantized.err, testing::HasSubstr("trained over 4-bit weights"));

  const Words generate =
      with_model("generate") + Words{"--adapter", output, "--prompt", "ab", "--max_new_tokens", "6"};
  EXPECT_EQ(answer(generate + Words{"--offload", "all"}), answer(generate));
  expect_refused(with_model("bench") + Words{"--mode", "full", "--load_in_4bit"}, {"cannot be trained"});
}

}  // namespace
}  // namespace hone::test
