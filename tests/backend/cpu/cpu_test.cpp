#include "backend/cpu/cpu.h"

#include <fmt/core.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <array>
#include <bit>
#include <cmath>
#include <filesystem>
#include <limits>

#include "backend/check/check.h"
#include "backend/cpu/work.h"
#include "base/memory.h"
#include "base/system.h"
#include "base/threads.h"
#include "support/diverged_routes.h"
#include "support/errors.h"

namespace hone {
namespace {

// Shapes that cross the CPU's own tiles, blocks and runs.
std::vector<Check> cpu_checks() {
  Checks checks(false);
  for (const int form : {0, 1, 2, 3}) {
    for (const auto& sizes : {std::array{530, 48, 20},
                              {8, 800, 24},
                              {11, 80, 2100},
                              {1, 800, 70},
                              {560, 16, 550},
                              {48, 800, 45}}) {
      checks.add_with_weights(
          fmt::format("sum of products {}x{}x{}, form {}", sizes[0], sizes[1], sizes[2], form), [=](Case& c) {
            const auto [m, n, k] = sizes;
            const MatmulForm how{form / 2 == 1, form % 2 == 1, 0.5F, true};
            matmul_into(c.normal(c.gradient_dtype, m, n), how.transpose_a ? c.normal(k, m) : c.normal(m, k),
                        how.transpose_b ? c.normal(n, k) : c.normal(k, n), how);
          });
    }
  }
  checks.add_with_weights("norm in several parts", [](Case& c) {
    c.backward_from(norm(c.activation(130, 300), {}, c.weight(1, 300), c.weight(1, 300), {true, 1e-5F}).out);
  });
  checks.add("rows of several runs", [](Case& c) {
    const Tensor x = c.normal(2, 33001);
    sum_squares_into(c.graph.temporary(DType::f32, 1, 1), x);
    dropout(x, c.packed_places({2}), c.key(), 3, 0.5F);
    fill_normal(c.graph.temporary_like(x), 5, 1);
  });
  checks.add("attention in a window, not causal", [](Case& c) {
    const AttentionForm form{.heads = 5, .scale = 0.3F, .causal = false, .window = 9, .longest = 70};
    c.backward_from(attend(c.activation(80, 35), c.activation(80, 7), c.activation(80, 7),
                           c.packed_places({70, 10}), form));
  });
  // One thread takes each row whole, and five share them out by blocks.
  checks.add("attention over rows that end inside blocks", [](Case& c) {
    const AttentionForm form{.heads = 6, .kv_heads = 2, .scale = 0.3F, .longest = 150, .dropout = 0.2F};
    c.backward_from(attend(c.activation(200, 120), c.activation(200, 40), c.activation(200, 40),
                           c.packed_places({37, 150, 13}), form, c.key()));
  });
  return checks.list;
}

std::vector<Check> every_check() {
  std::vector<Check> checks = all_checks();
  std::erase_if(checks, std::mem_fn(&Check::needs_fp8));
  for (const Check& check : cpu_checks()) checks.push_back(check);
  return checks;
}

// All of a case's memory after its ops have run.
std::vector<std::byte> results_of(const Check& check) {
  Case built(check.dtype, check.gradient_dtype);
  check.build(built);
  CaseMemory memory(built);
  std::vector<Op> ops;
  for (const Op& op : built.graph.segments.front().ops) ops.push_back(memory.bind(op, memory.bytes.data()));
  open_cpu()->prepare(ops)->run();
  return memory.bytes;
}

template <typename T>
Tensor row(std::vector<T>& values, DType type) {
  return cpu::matrix_at(values.data(), type, 1, std::ssize(values), std::ssize(values));
}

struct Vectors {
  const char* name;
  int64_t hidden_targets;
};

// Highway gives the better targets the lower bits.
constexpr std::array vector_choices{Vectors{"widest", 0}, Vectors{"avx2", HWY_AVX2 - 1},
                                    Vectors{"baseline", 2 * HWY_AVX2 - 1}};

class CpuVectors : public testing::TestWithParam<Vectors> {
 protected:
  void SetUp() override { hwy::DisableTargets(GetParam().hidden_targets); }
  void TearDown() override { hwy::DisableTargets(0); }
};

INSTANTIATE_TEST_SUITE_P(Each, CpuVectors, testing::ValuesIn(vector_choices),
                         [](const auto& choice) { return choice.param.name; });

TEST_P(CpuVectors, EveryOpMatchesTheReference) {
  const auto device = open_cpu();
  for (const Check& check : every_check()) {
    const auto fault = run_check(*device, check);
    EXPECT_FALSE(fault) << check.name << ": " << fault.value_or("");
  }
}

TEST_P(CpuVectors, RoundingToBf16IsExactForTiesExtremesAndNans) {
  std::vector<uint32_t> bits{0x3f808000, 0x3f818000, 0x3f808001, 0x7f7fffff, 0x7f800000,
                             0xff800000, 0x7f800001, 0xffffffff, 0x00018000, 0x80000000};
  std::vector<uint16_t> rounded(bits.size());
  open_cpu()->prepare({Copy{row(bits, DType::f32), row(rounded, DType::bf16)}})->run();
  for (size_t i = 0; i < bits.size(); ++i) EXPECT_EQ(rounded[i], to_bf16(std::bit_cast<float>(bits[i]))) << i;
}

TEST_P(CpuVectors, ANanAmongTheLogitsReachesTheLoss) {
  std::vector<float> logits(40), loss(1), log_sum(1);
  std::vector<int32_t> label{0};
  logits[21] = NAN;
  const CrossEntropy op{row(logits, DType::f32), row(label, DType::i32), row(loss, DType::f32),
                        row(log_sum, DType::f32), 40};
  open_cpu()->prepare({op})->run();
  EXPECT_TRUE(std::isnan(loss[0]));
}

TEST_P(CpuVectors, LogitsThatAreNotFiniteStillGiveValidRoutes) {
  test::expect_valid_routes_after_divergence(*open_cpu());
}

TEST_P(CpuVectors, ANanPassesThroughTheClamps) {
  std::vector<float> x{NAN, 1, 1, NAN}, clamped(4), gated(2);
  const Tensor input = row(x, DType::f32);
  open_cpu()
      ->prepare({Activation{input, {}, row(clamped, DType::f32), ActivationKind::clamp, 7},
                 ClampedSwiglu{input, row(gated, DType::f32), 7}})
      ->run();
  EXPECT_TRUE(std::isnan(clamped[0]) && std::isnan(gated[0]) && std::isnan(gated[1]));
}

TEST(Cpu, NoBitOfAnFp32ResultDependsOnTheNumberOfThreads) {
  for (const Check& check : every_check()) {
    if (check.dtype != DType::f32) continue;
    set_thread_count(1);
    const std::vector<std::byte> alone = results_of(check);
    set_thread_count(5);
    EXPECT_TRUE(results_of(check) == alone) << check.name;
  }
  set_thread_count(available_cores());
}

TEST(Cpu, ProductsOfBf16StartNoThreadsBesideOurs) {
  const auto threads = [] {
    return std::ranges::distance(std::filesystem::directory_iterator("/proc/self/task"));
  };
  set_thread_count(2);
  const auto before = threads();
  results_of({"", DType::bf16, DType::bf16, [](Case& c) { matmul(c.normal(512, 256), c.normal(256, 512)); }});
  EXPECT_LE(threads(), before);
  set_thread_count(available_cores());
}

TEST(Cpu, TheCallerKeepsItsDenormalNumbers) {
  std::vector<float> values(3);
  open_cpu()->prepare({Fill{row(values, DType::f32), 1}})->run();
  const volatile float least = std::numeric_limits<float>::denorm_min();
  EXPECT_EQ(std::bit_cast<uint32_t>(least + least), 2U);
}

TEST(Cpu, MoreMemoryThanTheMachineHasIsRefused) {
  EXPECT_THAT(test::refusal([] { open_cpu()->allocate(2 * available_memory()); }),
              testing::HasSubstr("this machine has"));
}

TEST(Cpu, ATimedRunDoesTheWorkAndTimesEachOp) {
  std::vector<float> values(3);
  const Tensor x = row(values, DType::f32);
  EXPECT_EQ(open_cpu()->prepare({Fill{x, 2}, Add{x, x, x}})->run_timed().size(), 2U);
  EXPECT_EQ(values, std::vector<float>(3, 4));
}

}  // namespace
}  // namespace hone
