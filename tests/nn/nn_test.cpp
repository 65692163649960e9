#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "nn/linear.h"
#include "nn/rotary.h"
#include "support/errors.h"

namespace hone {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Rotary rotary_of(const Json& config) { return Rotary::read({config, "config.json"}, 64, 131072); }

const Json version4 =
    Json::parse(R"({"rope_theta": 500000.0, "rope_scaling": {"rope_type": "llama3", "factor": 32.0,
    "low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 8192}})");

TEST(Rotary, EverySpellingOfARuleGivesTheSameFrequencies) {
  Json version5{{"rope_parameters", version4["rope_scaling"]}};
  version5["rope_parameters"]["rope_theta"] = 500000.0;
  Json oldest = version4;
  oldest["rope_scaling"].erase("rope_type");
  oldest["rope_scaling"]["type"] = "llama3";

  const std::vector<float> expected = rotary_of(version4).frequencies;
  EXPECT_NE(rotary_of({{"rope_theta", 500000.0}}).frequencies, expected);
  EXPECT_EQ(rotary_of(version5).frequencies, expected);
  EXPECT_EQ(rotary_of(oldest).frequencies, expected);
  spell_rotary_for_all_versions(version5);
  EXPECT_EQ(version5, version4);
}

TEST(Rotary, AnEmptyBandBetweenKeptAndSlowedWavesDividesByNothing) {
  Json config = version4;
  config["rope_scaling"]["high_freq_factor"] = 1.0;
  const std::vector<float> plain = rotary_of({{"rope_theta", 500000.0}}).frequencies;
  const std::vector<float> scaled = rotary_of(config).frequencies;
  for (size_t i = 0; i < plain.size(); ++i)
    EXPECT_TRUE(scaled[i] == plain[i] || scaled[i] == plain[i] / 32) << i;
}

TEST(Rotary, RulesThatAreNotImplementedAreRefusedByName) {
  const auto refusal = [](const char* config) {
    return test::refusal([&] { rotary_of(Json::parse(config)); });
  };
  EXPECT_THAT(refusal(R"({"rope_scaling": {"type": "dynamic", "factor": 2}})"), HasSubstr("dynamic"));
  EXPECT_THAT(refusal(R"({"partial_rotary_factor": 0.5})"), HasSubstr("partial_rotary_factor"));
  EXPECT_THAT(refusal(R"({"rope_parameters": {"full_attention": {"rope_theta": 5}}})"),
              HasSubstr("each type of layer"));
  EXPECT_THAT(
      refusal(R"({"rope_parameters": {"rope_theta": 5}, "rope_scaling": {"type": "linear", "factor": 2}})"),
      HasSubstr("hides the rope_theta"));
  EXPECT_THAT(refusal(R"({"rope_scaling": {"factor": 2}})"), HasSubstr("rope_type"));
}

TEST(Lora, ATargetIsAWholeNameOrItsEndAfterADot) {
  EXPECT_TRUE(names_module("q_proj", "layers.0.q_proj"));
  EXPECT_TRUE(names_module("0.q_proj", "layers.0.q_proj"));
  EXPECT_FALSE(names_module("0.q_proj", "layers.10.q_proj"));
  EXPECT_FALSE(names_module("proj", "layers.0.q_proj"));
}

TEST(Linear, JoinedLayersShareOneProductAndTheirAdaptersOneDownProjection) {
  Graph graph;
  Context context{.graph = graph, .dtype = DType::f32, .lora = Lora{.rank = 2, .targets = {"q", "v"}}};
  linears(Scope(context) / "attention", graph.temporary(DType::f32, 5, 8), {{"q", 6}, {"k", 4}, {"v", 4}});

  std::vector<int64_t> widths;
  for (const Op& op : graph.segments.front().ops) widths.push_back(std::get<Matmul>(op).out.cols);
  EXPECT_THAT(widths, ElementsAre(4, 14, 6, 4));
  const Parameter& second_a = context.declared.weights.at(1).parameters.at(1);
  EXPECT_EQ(second_a.name, "attention.v.lora_A.weight");
  EXPECT_THAT(second_a.shape, ElementsAre(2, 8));
}

}  // namespace
}  // namespace hone
