// Diffusion models on random weights. tests/interop holds them to diffusers.
#include <gmock/gmock.h>

#include "commands.h"

namespace hone::test {
namespace {

class Diffusion : public Commands,
                  public testing::WithParamInterface<std::tuple<std::string, std::string, std::string>> {
 protected:
  Json timed(const std::vector<std::string>& more) {
    const auto& [kind, mode, device] = GetParam();
    std::vector<std::string> words{"bench",
                                   "--model",
                                   source_path("tests/fixtures/pipelines") / (kind + ".json"),
                                   "--mode",
                                   mode,
                                   "--resolution",
                                   "8",
                                   "--max_seq_length",
                                   "20",
                                   "--per_device_train_batch_size",
                                   "2",
                                   "--max_steps",
                                   "1",
                                   "--precision",
                                   "fp32",
                                   "--lora_r",
                                   "2"};
    words.insert(words.end(), more.begin(), more.end());
    return result_of(words);
  }
};

TEST_P(Diffusion, ACardThatRecomputesAndOffloadsTakesTheCpusStep) {
  const Json plain = timed({"--device", "cpu"});
  const Json saving = timed({"--device", std::get<2>(GetParam()), "--recompute", "full", "--offload", "all"});
  EXPECT_GT(plain["samples_per_s"], 0);
  for (const char* figure : {"loss", "grad_norm"})
    EXPECT_NEAR(saving[figure].get<double>() / plain[figure].get<double>(), 1, 1e-4) << figure;
}

INSTANTIATE_TEST_SUITE_P(Tiny, Diffusion,
                         testing::Values(std::tuple("sdxl", "full", "sim:gfx1101"),
                                         std::tuple("flux", "qlora", "sim:sm_80")),
                         [](const auto& each) { return std::get<0>(each.param); });

}  // namespace
}  // namespace hone::test
