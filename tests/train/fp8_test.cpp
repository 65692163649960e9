// Training with the products of linear layers in FP8, and the passes that rewrite products.
#include <gmock/gmock.h>

#include <cmath>

#include "rig.h"

namespace hone::test {
namespace {

class InFp8 : public testing::Test {
 protected:
  Settings settings_of(const std::string& family, Mode mode, DType precision = DType::e4m3) {
    Settings settings = settings_for(tiny_model(folder, family), mode, precision);
    if (trains_adapter(mode)) settings.lora.lora_r = 8;
    return settings;
  }

  // How many ops of each kind a training step has.
  std::map<std::string_view, int> census_of(const Settings& settings) {
    Rig rig(*reference, settings);
    const auto trunk =
        NextToken::build(rig.network(), {.most_tokens = 64, .longest_chunk = 64, .trains = true}, 64, {});
    std::map<std::string_view, int> counts;
    for (const Segment& segment : trunk->graph.segments) {
      for (const Op& op : segment.ops)
        ++counts[needs_fp8(op) && std::holds_alternative<Matmul>(op) ? "matmul in FP8" : name_of(op)];
    }
    return counts;
  }

  TempFolder folder;
  std::unique_ptr<Device> reference = open_test_device("reference");
  std::vector<Example> examples = random_examples({23, 9, 30});
};

// FP8 has four bits fewer than bf16.
TEST_F(InFp8, GradientsErrByNoMoreThanItsFewerBitsExplain) {
  for (const char* family : {"gpt2", "llama3", "qwen2"}) {
    const auto gradients_in = [&](DType precision) {
      Rig rig(*reference, settings_of(family, Mode::full, precision));
      rig.add_gradients(examples);
      return rig.gradients();
    };
    const Values exact = gradients_in(DType::f32);
    const double ratio =
        relative_error(gradients_in(DType::e4m3), exact) / relative_error(gradients_in(DType::bf16), exact);
    EXPECT_THAT(ratio, testing::AllOf(testing::Gt(2), testing::Lt(16))) << family;
  }
}

TEST_F(InFp8, FrozenWeightsTakeAByteEachAndHaveTheCodesOfTrainedOnes) {
  for (const char* family : {"gpt2", "qwen2"}) {
    Rig frozen(*reference, settings_of(family, Mode::lora));
    EXPECT_EQ(frozen.add_gradients(examples).sum,
              Rig(*reference, settings_of(family, Mode::full)).add_gradients(examples).sum);
    EXPECT_LT(
        frozen.network().parameters.movable().frozen,
        Rig(*reference, settings_of(family, Mode::lora, DType::bf16)).network().parameters.movable().frozen);
  }
}

TEST_F(InFp8, ARowsLossDoesNotDependOnItsBatch) {
  Rig rig(*reference, settings_of("llama3", Mode::full));
  double apart = 0;
  for (const Example& example : examples) apart += rig.add_gradients({&example, 1}).sum;
  EXPECT_NEAR(rig.add_gradients(examples).sum / apart, 1, 1e-6);
}

TEST_F(InFp8, RecomputationAndOffloadingChangeNoBit) {
  for (const Mode mode : {Mode::full, Mode::lora, Mode::qlora}) {
    const auto trained = [&](const Savings& savings, const Placement& placement) {
      Rig rig(*reference, settings_of("qwen3", mode), savings, placement);
      for (int step = 0; step < 2; ++step) rig.step(step, examples, 0.01);
      return rig.weights();
    };
    const Values expected = trained({}, {});
    for (const double level : {0.0, 1.5, 3.0})
      EXPECT_TRUE(trained({.recompute = level, .offloaded = 1}, {.frozen = 1, .gradients = 1}) == expected)
          << level;
  }
}

TEST_F(InFp8, SlicesChangeOnlyTheRoundingOfWeightsGradients) {
  examples = random_examples(std::vector(14, 39));
  Settings settings = settings_of("llama2", Mode::full);
  settings.steps.per_device_train_batch_size = 14;
  Rig whole(*reference, settings), sliced(*reference, settings, {.recompute = 1, .slice = 512});
  EXPECT_EQ(sliced.add_gradients(examples).sum, whole.add_gradients(examples).sum);
  EXPECT_LT(relative_error(sliced.gradients(), whole.gradients()), 4e-3);
}

// Two layers of four products each. With LoRA, nothing learns from the input of the first.
TEST_F(InFp8, EachActivationIsQuantizedOnceAndTheHeadStaysInBf16) {
  auto full = census_of(settings_of("llama3", Mode::full));
  EXPECT_EQ(full["matmul in FP8"], 3 * 8);
  EXPECT_EQ(full["matmul"] + 2 * full["low_rank_backward"], 3);  // this head is as thin as an adapter
  EXPECT_EQ(full["quantize"], (2 + 2) * 8);  // the input and the gradient, and the weight for each direction
  auto lora = census_of(settings_of("llama3", Mode::lora));
  EXPECT_EQ(lora["quantize"], 8 + 7);
  EXPECT_EQ(lora["transpose"], 7);
  EXPECT_EQ(lora["updated_matmul"], 8 + 7);
}

TEST_F(InFp8, LorasProductsAreJoinedInBf16Too) {
  auto lora = census_of(settings_of("llama3", Mode::lora, DType::bf16));
  EXPECT_EQ(lora["updated_matmul"], 8 + 7);
  EXPECT_EQ(lora["low_rank_backward"], 8);
  EXPECT_EQ(lora["matmul"], 2 * 8 + 2);  // A and its gradient, and the head
}

class Fp8Card : public InFp8, public testing::WithParamInterface<std::string> {};

TEST_P(Fp8Card, AShortRunLearnsAsTheReferenceDoes) {
  const auto card = open_test_device("sim:" + GetParam());
  for (const Mode mode : {Mode::full, Mode::lora}) {
    Rig expected(*reference, settings_of("llama2", mode)), actual(*card, settings_of("llama2", mode));
    std::vector<double> losses;
    for (int step = 0; step < 3; ++step) {
      losses.push_back(actual.step(step, examples, 1e-2).loss.mean());
      EXPECT_NEAR(losses.back() / expected.step(step, examples, 1e-2).loss.mean(), 1, 1e-2) << step;
    }
    EXPECT_LT(losses.back(), 0.95 * losses.front());
  }
}

// A conversion that saturates would turn it into the largest code.
TEST_P(Fp8Card, AWeightThatIsNotFiniteMakesTheStepSo) {
  const auto card = open_test_device("sim:" + GetParam());
  for (const float bad : {NAN, INFINITY}) {
    Rig rig(*card, settings_of("llama2", Mode::full));
    rig.network().engine.write("model.layers.1.mlp.down_proj.weight", std::array{to_bf16(bad)});
    EXPECT_FALSE(std::isfinite(rig.step(0, random_examples({5}), 1e-2).loss.sum));
  }
}

INSTANTIATE_TEST_SUITE_P(Simulated, Fp8Card, testing::Values("gfx942", "sm_90a"),
                         [](const auto& instance) { return instance.param; });

}  // namespace
}  // namespace hone::test
