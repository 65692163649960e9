// However ranks divide the rows and the state, they get what one process gets.
#include <gmock/gmock.h>

#include <mutex>

#include "rig.h"
#include "thread_rank.h"

namespace hone::test {
namespace {

constexpr std::array every_shard{Shard::none, Shard::optimizer, Shard::full};

class Ranked : public testing::Test {
 protected:
  // Of rows' lengths. In the last two, some ranks get no row, or none with a target.
  std::vector<std::vector<int>> steps{{7, 12, 5, 33, 2, 40}, {40, 3, 9, 6, 11}, {1, 1, 8}, {17}};
  Savings savings;
  Placement placement;
  std::string device = "cpu";
  int64_t bank_elements = 2000;  // about a layer

  struct Result {
    std::vector<float> losses, norms;
    Values state;  // by role and parameter
  };

  Settings settings_of(const std::string& family, Mode mode, DType precision = DType::f32) {
    const char* dropout = family == "gpt2" ? R"({"attn_pdrop": 0.1, "resid_pdrop": 0.1})" : "{}";
    Settings settings = settings_for(tiny_model(folder, family, dropout), mode, precision);
    if (trains_adapter(mode)) settings.lora = {.lora_r = 2, .lora_dropout = 0.1};
    settings.optimizer = {.weight_decay = 0.5, .adam_epsilon = 1e-4};
    return settings;
  }

  // Each rank gives its share of the state, as it would to a checkpoint.
  Result trained(Settings settings, int count, Shard shard = Shard::none) {
    settings.steps = {.per_device_train_batch_size = 1, .gradient_accumulation_steps = 6 / count};
    Result result;
    std::mutex mutex;
    on_threads(count, device, [&](Device& own, Ranks ranks) {
      Rig rig(own, settings, savings, placement, {ranks, shard}, bank_elements);
      for (size_t step = 0; step < steps.size(); ++step) {
        const auto [loss, norm] =
            rig.step(static_cast<int64_t>(step), random_examples(steps[step], step), 0.01);
        if (ranks.own != count - 1) continue;
        result.losses.push_back(static_cast<float>(loss.mean()));
        result.norms.push_back(static_cast<float>(norm));
      }
      const std::scoped_lock lock(mutex);
      for (const StatePart& part : rig.network().parameters.state())
        add_share(result.state, rig.network().engine, part, ranks);
    });
    return result;
  }

  static void add_share(Values& state, Engine& engine, const StatePart& part, Ranks ranks) {
    const int64_t each = size_of(part.dtype);
    std::vector<float>& values = state[part.role + " of " + part.parameter];
    values.resize(part.bytes() / each, NAN);
    const Ranges::Run run = part.share_of(ranks);
    if (run.size() == 0) return;
    std::vector<uint8_t> bytes(run.size());
    engine.read_bytes(part.buffer, std::as_writable_bytes(std::span(bytes)), part.offset + run.begin);
    if (part.dtype == DType::u8) {
      std::ranges::copy(bytes, values.begin() + run.begin);
    } else {
      convert(bytes.data(), part.dtype, &values[run.begin / each], DType::f32, run.size() / each);
    }
  }

  static void expect_close(const Result& actual, const Result& expected, double tolerance = 1e-5) {
    EXPECT_LT(relative_error(actual.losses, expected.losses), tolerance);
    EXPECT_LT(relative_error(actual.norms, expected.norms), tolerance);
    for (const auto& [name, values] : expected.state) {
      if (name.starts_with("weights")) {
        EXPECT_LT(relative_error(actual.state.at(name), values), tolerance) << name;
      }
    }
    EXPECT_LT(relative_error(actual.state, expected.state), tolerance);
  }

  TempFolder folder;
};

TEST_F(Ranked, EachShardingGivesOneRanksResultInEachMode) {
  for (const auto& [family, mode] : {std::pair("llama2", Mode::full), std::pair("gpt2", Mode::pretrain),
                                     std::pair("llama3", Mode::lora), std::pair("qwen3", Mode::qlora)}) {
    const Settings settings = settings_of(family, mode);
    const Result expected = trained(settings, 1);
    for (const Shard shard : every_shard) {
      SCOPED_TRACE(fmt::format("{} {}", family, name_of(shard)));
      expect_close(trained(settings, 3, shard), expected);
    }
  }
}

TEST_F(Ranked, RecomputationAndOffloadingChangeNoBitOfAShardedRun) {
  for (const auto& [family, mode] :
       {std::pair("llama2", Mode::full), std::pair("gpt2", Mode::full), std::pair("llama3", Mode::qlora)}) {
    const Settings settings = settings_of(family, mode);
    for (const Shard shard : every_shard) {
      savings = {};
      placement = {};
      const Result plain = trained(settings, 2, shard);
      savings = {2.5, 1, 0, 20'000};
      placement = {true, true, 1, 1, 1, 0.5};
      EXPECT_TRUE(trained(settings, 2, shard).state == plain.state) << family << " " << name_of(shard);
    }
  }
}

// With one row in a step there is no sum to round, so only the random bits could differ.
TEST_F(Ranked, StochasticRoundingDoesNotDependOnTheRanks) {
  steps = {{17}, {30}, {9}};
  for (const OptimizerKind optim : {OptimizerKind::adamw, OptimizerKind::adamw_8bit}) {
    for (const bool master_weights : {false, true}) {
      Settings settings = settings_of("llama2", Mode::pretrain, DType::bf16);
      settings.optimizer = {.optim = optim, .master_weights = master_weights, .max_grad_norm = 0};
      const Result expected = trained(settings, 6);
      for (const Shard shard : {Shard::optimizer, Shard::full})
        EXPECT_TRUE(trained(settings, 6, shard).state == expected.state) << name_of(shard) << master_weights;
    }
  }
}

TEST_F(Ranked, DividedGradientsAccumulateInBf16) {
  const Settings settings = settings_of("llama3", Mode::full, DType::bf16);
  steps.resize(1);
  const Result expected = trained(settings, 1);
  const Result divided = trained(settings, 2, Shard::optimizer);
  for (const auto& [name, values] : expected.state) {
    if (name.starts_with("first")) {
      EXPECT_LT(relative_error(divided.state.at(name), values), 2e-2) << name;
    }
  }
}

TEST_F(Ranked, WeightsInFp8AreDividedToo) {
  device = "sim:gfx942";
  steps = {{9}, {12}};
  const Settings settings = settings_of("llama3", Mode::lora, DType::e4m3);
  EXPECT_TRUE(trained(settings, 2, Shard::full).state == trained(settings, 2, Shard::optimizer).state);
}

TEST(Dealing, EveryRowWithATargetGoesToOneRank) {
  for (random::Key seed = 0; seed < 200; ++seed) {
    auto next = [key = seed](int count) mutable {
      return static_cast<int>((key = random::mix(key + 1)) % count);
    };
    std::vector<int> lengths(1 + next(30));
    for (int& length : lengths) length = 2 + next(19);
    const std::vector<Example> examples = random_examples(lengths);
    const int count = 1 + next(5);
    const int64_t size = even_batch_size(std::ssize(examples), 1 + next(6), {0, count});
    std::vector<Batch> batches(ceil_div(std::ssize(examples), size));
    for (int64_t i = 0; i < std::ssize(examples); ++i) batches[i / size].push_back(examples[i].view(i));

    const int64_t most = 20 + next(60);
    const std::vector<Turn> leaders = deal(batches, most, {0, count});
    std::vector<int> seen(examples.size());
    for (int own = 0; own < count; ++own) {
      const std::vector<Turn> turns = deal(batches, most, {own, count});
      ASSERT_EQ(turns.size(), leaders.size());
      for (size_t i = 0; i < turns.size(); ++i) {
        EXPECT_EQ(turns[i].most_tokens, leaders[i].most_tokens);
        EXPECT_LE(turns[i].tokens, std::min(most, turns[i].most_tokens));
        for (const ExampleView& example : turns[i].examples) ++seen[example.number];
      }
    }
    EXPECT_THAT(seen, testing::Each(1)) << "seed " << seed;
  }
}

}  // namespace
}  // namespace hone::test
