// The host's side of products and attention: which kernels it picks, and what it refuses.
#include <gmock/gmock.h>

#include <limits>
#include <set>

#include "backend/check/check.h"
#include "backend/gpu/attention.h"
#include "backend/gpu/cards.h"
#include "backend/gpu/gemm.h"
#include "backend/gpu/grouped.h"
#include "backend/gpu/images.h"
#include "backend/gpu/kernels/attention_parameters.h"
#include "backend/gpu/low_rank.h"
#include "backend/gpu/rows.h"
#include "backend/gpu/sim/driver.h"
#include "backend/gpu/simulated_case.h"
#include "backend/gpu/watchdog.h"
#include "backend/reference/reference.h"
#include "base/memory.h"
#include "graph/ops/convolution_parts.h"
#include "support/errors.h"

namespace hone::gpu {
namespace {

using testing::HasSubstr;

constexpr Target big_card{"sm_80", Family::mma, 32, 132, 99 << 10};

std::unique_ptr<Driver> simulator_of(std::string_view name) {
  return sim::open_driver(*std::ranges::find(simulated_targets(), name, &CompiledTarget::name));
}

// The ops of one kind in some cases. They are bound to no memory.
template <typename Kind>
std::vector<Kind> ops_of(void (*add_checks)(Checks&)) {
  Checks checks(/*with_large=*/false);
  add_checks(checks);
  std::vector<Kind> ops;
  for (const Check& check : checks.list) {
    Case built(check.dtype, check.gradient_dtype);
    check.build(built);
    for (const Op& op : built.graph.segments.front().ops) {
      if (std::holds_alternative<Kind>(op)) ops.push_back(std::get<Kind>(op));
    }
  }
  return ops;
}

// The names of the kernels that a target's code holds, but for those that some checks reach.
std::set<std::string> kernels_missed_by(const std::vector<Check>& checks, const Target& target) {
  std::set<std::string> missed;
  const auto code = std::ranges::find(embedded_targets(), target.name, &CompiledTarget::name);
  if (code == embedded_targets().end()) return {"this build has no code for the target"};
  for (const std::string& ptx : unpack_images(*code)) {
    constexpr std::string_view mark = ".entry ";
    for (size_t at = ptx.find(mark); at != std::string::npos; at = ptx.find(mark, at)) {
      at += mark.size();
      missed.insert(ptx.substr(at, ptx.find('(', at) - at));
    }
  }
  Target portable = target;  // which a real card's device tries too
  portable.extras.is_hopper = false;
  const auto cross_off = [&](const auto& op) {
    for (const Target& each : {target, portable}) {
      if constexpr (requires { launches(op, each); }) {
        for (const Launch& launch : launches(op, each)) missed.erase(launch.kernel);
      } else if constexpr (requires { joined_launches(op, each); }) {
        for (const Launch& launch : joined_launches(op, each)) missed.erase(launch.kernel);
      }
    }
  };
  const auto cross_off_with_parts = [&](const auto& op) {
    if constexpr (requires { op.room.patches; }) {
      for (const Op& part : parts_of(op)) std::visit(cross_off, part);
    }
    cross_off(op);
  };
  for (const Check& check : checks) {
    Case built(check.dtype, check.gradient_dtype);
    check.build(built);
    const CaseMemory memory(built);
    const auto pages = allocate_pages(std::ssize(memory.bytes));
    for (const Op& op : built.graph.segments.front().ops)
      std::visit(cross_off_with_parts, memory.bind(op, pages.get()));
  }
  return missed;
}

// The kernels with which they end. That is sum_parts if their work is split.
std::set<std::string> last_kernels(const auto& ops, const Target& target) {
  std::set<std::string> reached;
  for (const auto& op : ops) {
    const std::vector<Launch> all = launches(op, target);
    for (const Launch& launch : all) EXPECT_LE(launch.shared_bytes, target.shared_bytes) << launch.kernel;
    reached.insert(all.back().kernel);
  }
  return reached;
}

// Products try each of their tiles, which only a real card's device does.
TEST(QuickChecks, TheyReachEveryKernelButThoseOfProducts) {
  Target h200 = simulator_of("sm_90a")->target();
  h200.multiprocessors = 132;
  EXPECT_THAT(kernels_missed_by(quick_checks(), h200), testing::Each(testing::StartsWith("gemm_")));
  EXPECT_THAT(kernels_missed_by({}, h200), testing::Contains("attention_hopper_forward_64_bf16"));
}

TEST(MatrixLaunches, OnTheSimulatorTheCasesReachEveryKernelOfHopperAndOfFp8) {
  EXPECT_THAT(kernels_missed_by(all_checks(), simulator_of("sm_90a")->target()), testing::IsEmpty());
}

TEST(MatrixLaunches, OnHopperLorasUpdatesAreOneLaunchWithTheirProduct) {
  const Target hopper = simulator_of("sm_90a")->target();
  std::set<size_t> joined;  // counts of updates
  for (const UpdatedMatmul& op : ops_of<UpdatedMatmul>(add_low_rank_checks)) {
    if (joined_launches(op, hopper).size() == 1) joined.insert(op.updates.size());
    EXPECT_THAT(joined_launches(op, big_card), testing::IsEmpty());
  }
  EXPECT_THAT(joined, testing::ElementsAre(1, 2, 3));
}

TEST(MatrixLaunches, LorasGradientsTakeMorePassesOnlyWhereTheirWorkspaceIsShort) {
  const std::vector<LowRankBackward> ops = ops_of<LowRankBackward>(add_low_rank_checks);
  EXPECT_EQ(joined_launches(ops.front(), big_card).size(), 2);
  EXPECT_GT(joined_launches(ops.back(), big_card).size(), 2);
}

TEST(MatrixLaunches, TheCasesReachEveryKernelAndEachFitsInSharedMemory) {
  const auto product_ops = ops_of<Matmul>(add_matmul_checks);
  const auto forward_ops = ops_of<Attention>(add_attention_checks);
  const auto backward_ops = ops_of<AttentionBackward>(add_attention_checks);
  std::vector<Target> targets{{"sm_60", Family::plain, 32, 4, 48 << 10}};
  for (const CompiledTarget& code : simulated_targets()) {
    if (!code.extras.is_hopper) targets.push_back(sim::open_driver(code)->target());
  }
  for (const Target& target : targets) {
    std::set<std::string> products;
    std::set<std::string> forward;
    std::set<std::string> backward;
    for (const std::string type : {"f32", "bf16"}) {
      std::vector<std::string> sizes{"large", "small"};
      if (type == "bf16") sizes.insert(sizes.end(), {"slim", "shallow"});
      for (const std::string& size : sizes) {
        for (const char* form : {"nn", "nt", "tn", "tt"})
          products.insert(fmt::format("gemm_{}_{}_{}", size, form, type));
      }
      for (const int width : {64, 128, 192}) {
        forward.insert(fmt::format("attention_forward_{}_{}", width, type));
        backward.insert(fmt::format("attention_key_gradient_{}_{}", width, type));
      }
      products.insert(fmt::format("sum_parts_{}", type));
      backward.insert(fmt::format("sum_parts_{}", type));
    }
    EXPECT_EQ(last_kernels(product_ops, target), products) << target.name;
    EXPECT_EQ(last_kernels(forward_ops, target), forward) << target.name;
    EXPECT_EQ(last_kernels(backward_ops, target), backward) << target.name;
  }
}

std::vector<Launch> product_launches(int64_t m, int64_t n, int64_t k) {
  Graph graph;
  matmul(graph.temporary(DType::bf16, m, k), graph.temporary(DType::bf16, k, n));
  return launches(std::get<Matmul>(graph.segments.front().ops.back()), big_card);
}

TEST(MatrixLaunches, OnlyALongProductWithASmallResultIsSplit) {
  const std::vector<Launch> split = product_launches(16, 2048, 32768);
  ASSERT_EQ(split.size(), 2);
  EXPECT_GE(split[0].grid.x * split[0].grid.y, big_card.multiprocessors);
  EXPECT_EQ(product_launches(4096, 4096, 32768).size(), 1);
  EXPECT_EQ(product_launches(16, 2048, 64).size(), 1);
}

std::string refusal_of_attention(int64_t width, int64_t value_width, float scale) {
  Graph graph;
  const Tensor x = graph.temporary(DType::bf16, 8, width);
  attend(x, x, x.col_range(0, value_width), graph.temporary(DType::i32, 8, place_width),
         {.scale = scale, .longest = 8});
  return test::refusal([&] { launches(std::get<Attention>(graph.segments.front().ops.back()), big_card); });
}

TEST(MatrixLaunches, WhatTheKernelsCannotDoIsRefusedWithTheLimit) {
  EXPECT_THAT(refusal_of_attention(128, 128, 1), HasSubstr("nothing was refused"));
  EXPECT_THAT(refusal_of_attention(129, 129, 1),
              HasSubstr("width 129 are too wide for the GPU's kernels, which take up to 128"));
  EXPECT_THAT(refusal_of_attention(192, 128, 1), HasSubstr("nothing was refused"));
  EXPECT_THAT(refusal_of_attention(193, 128, 1), HasSubstr("width 193 are too wide"));
  EXPECT_THAT(refusal_of_attention(192, 129, 1), HasSubstr("or 192 with values of up to 128"));
  EXPECT_THAT(refusal_of_attention(64, 64, 0), HasSubstr("only positive"));
  EXPECT_THAT(test::refusal([] { product_launches(int64_t{1} << 31, 8, 8); }),
              HasSubstr("2147483648 by 8 is too large"));
}

TEST(MatrixLaunches, SinksAndChunksRunOnHoppersOwnKernels) {
  Graph graph;
  const Tensor x = graph.temporary(DType::bf16, 256, 64);
  attend(x, x, x, graph.temporary(DType::i32, 256, place_width), {.window = 128, .chunk = 96, .longest = 256},
         {}, {.sinks = graph.temporary(DType::bf16, 1, 1)});
  const auto& op = std::get<Attention>(graph.segments.front().ops.back());
  EXPECT_THAT(last_kernels(std::array{op}, simulator_of("sm_90a")->target()),
              testing::ElementsAre("attention_hopper_forward_64_bf16"));
}

TEST(MatrixLaunches, TheStartOfAChunkIsExactForAnySizeAndPosition) {
  constexpr int most = std::numeric_limits<int>::max();
  for (const int chunk : {1, 2, 3, 7, 75, 8191, 8192, 8193, (1 << 30) + 1, most}) {
    const int last = most / chunk * chunk;
    for (const int position : {0, 1, chunk - 1, chunk, last - 1, last, most})
      EXPECT_EQ(Multiples::of(chunk).last_up_to(position), position / chunk * chunk) << chunk;
  }
  EXPECT_EQ(Multiples::of(0).last_up_to(most), 0);
}

template <typename Kind>
void expect_short_launches(const Graph& graph, const Target& card, size_t least_pieces) {
  size_t pieces = 0;
  for (const Launch& whole : launches(std::get<Kind>(graph.segments.front().ops.back()), card)) {
    int64_t blocks = 0;
    for (const Launch& piece : short_launches(whole, card)) {
      EXPECT_LE(piece.slow_blocks.seconds * ceil_div(piece.grid.x * piece.grid.y, card.multiprocessors), 1);
      blocks += piece.grid.x;
      ++pieces;
    }
    EXPECT_EQ(blocks, whole.grid.x);
  }
  EXPECT_GE(pieces, least_pieces);
}

TEST(MatrixLaunches, ALargeHeadAndALongRowAreCutUpOnASlowCard) {
  constexpr Target rx_580{"gfx803", Family::plain, 64, 36, 64 << 10};
  Graph graph;
  matmul(graph.temporary(DType::bf16, 4096, 4096), graph.temporary(DType::bf16, 4096, 131072));
  expect_short_launches<Matmul>(graph, rx_580, 8);  // 4.4 TFLOP, on a card whose peak is 6 a second
  const Tensor x = graph.temporary(DType::bf16, 32768, 4096);
  attend(x, x, x, graph.temporary(DType::i32, 32768, place_width),
         {.heads = 32, .kv_heads = 32, .scale = 1, .longest = 32768});
  expect_short_launches<Attention>(graph, rx_580, 30);

  EXPECT_EQ(short_launches(product_launches(8192, 131072, 4096).front(), big_card).size(), 1);
}

std::vector<Launch> matrix_launches(const Op& op, const Target& target) {
  if (const auto* product = std::get_if<Matmul>(&op)) return launches(*product, target);
  if (const auto* forward = std::get_if<Attention>(&op)) return launches(*forward, target);
  if (const auto* backward = std::get_if<AttentionBackward>(&op)) return launches(*backward, target);
  if (const auto* grouped = std::get_if<GroupedMatmul>(&op)) return launches(*grouped, target);
  if (const auto* outer = std::get_if<GroupedOuterProduct>(&op)) return launches(*outer, target);
  return {};
}

TEST(MatrixLaunches, CutLaunchesGiveTheSameBits) {
  Case built(DType::bf16, DType::f32);
  constexpr std::array offsets{0, 70, 70, 199, 200};
  const Tensor mixed = grouped_matmul(built.activation(200, 72), built.weight(4 * 72, 24, 0.1F),
                                      built.input(DType::i32, 1, 5, std::as_bytes(std::span(offsets))), {});
  const Tensor x = matmul(mixed, built.weight(24, 128, 0.2F));
  built.backward_from(attend(x.col_range(0, 64), x.col_range(64, 32), x.col_range(96, 32),
                             built.packed_places({70, 130}),
                             {.heads = 4, .kv_heads = 2, .scale = 0.25F, .longest = 130}));
  const auto driver = simulator_of("sm_80");
  std::set<std::string> cut_kernels;
  const auto run = [&](double slowness) {
    const test::SimulatedCase memory(built, *driver);
    for (const Op& op : built.graph.segments.front().ops) {
      const Op bound = memory.bind(op);
      std::vector<Launch> all = matrix_launches(bound, driver->target());
      if (all.empty()) run_reference(bound);
      for (Launch& launch : all) {
        launch.slow_blocks.seconds *= slowness;
        if (short_launches(launch, driver->target()).size() > 1) cut_kernels.insert(launch.kernel);
      }
      load_all(*driver, all)();
    }
    return memory.bytes();
  };
  const std::vector<std::byte> whole = run(1);
  EXPECT_THAT(cut_kernels, testing::IsEmpty());
  EXPECT_TRUE(run(1e9) == whole);
  for (const char* kernel : {"gemm", "grouped_small_nn", "grouped_small_tn", "attention_forward",
                             "query_gradient", "key_gradient"}) {
    EXPECT_THAT(cut_kernels, testing::Contains(HasSubstr(kernel)));
  }
}

TEST(MatrixLaunches, TheShortProductsOfALibraryMakeUpTheWhole) {
  for (const bool transposed : {false, true}) {
    Case built(DType::bf16, DType::f32);
    const auto factor = [&](int64_t rows, int64_t cols) {
      return transposed ? built.normal(cols, rows) : built.normal(rows, cols);
    };
    matmul(factor(513, 2), factor(2, 520), {transposed, transposed}, built.normal(1, 520));
    const auto run = [&](double most_seconds, size_t count) {
      CaseMemory memory(built);
      const auto op = std::get<Matmul>(memory.bind(built.graph.segments[0].ops[0], memory.bytes.data()));
      const std::vector<Matmul> pieces = short_products(op, big_card, most_seconds);
      EXPECT_EQ(pieces.size(), count);
      for (const Matmul& piece : pieces) run_reference(piece);
      return memory.bytes;
    };
    EXPECT_TRUE(run(0, 6) == run(1, 1));
  }
}

// The families run the same plans, and the cases above reach each family's kernels.
TEST(MatrixLaunches, EveryPlanOfAProductMatchesTheReference) {
  const auto driver = simulator_of("sm_80");
  for (const DType type : {DType::bf16, DType::f32}) {
    Case built(type, DType::f32);
    matmul_into(built.normal(DType::f32, 19, 40), built.normal(19, 1100), built.normal(40, 1100),
                {.transpose_b = true, .scale = 0.5F, .accumulate = true}, built.normal(1, 40));
    const auto result_by = [&](const auto& run) {
      const test::SimulatedCase memory(built, *driver);
      const auto op = std::get<Matmul>(memory.bind(built.graph.segments[0].ops[0]));
      run(op);
      const auto* values = reinterpret_cast<const float*>(op.out.data);
      return std::vector(values, values + op.out.size());
    };
    const std::vector<float> wanted = result_by(run_reference);
    std::set<int64_t> parts;
    for (const GemmPlan& plan :
         all_plans(std::get<Matmul>(built.graph.segments[0].ops[0]), driver->target())) {
      const std::vector<float> got = result_by([&](const Matmul& op) {
        const std::vector<Launch> all = launches(op, driver->target(), plan);
        parts.insert(all.front().grid.y);
        load_all(*driver, all)();
      });
      EXPECT_THAT(got, testing::Pointwise(testing::FloatNear(2e-4F), wanted)) << name_of(plan);
    }
    EXPECT_GE(parts.size(), 3);
  }
}

class MatrixKernels : public test::OnEachGpu {};

TEST_P(MatrixKernels, SplitWorkGivesTheSameBitsEachTime) {
  Case built(DType::bf16, DType::f32);
  const Tensor x = matmul(built.activation(96, 1024), built.weight(1024, 96, 0.03F));
  built.backward_from(attend(x.col_range(0, 64), x.col_range(64, 16), x.col_range(80, 16),
                             built.packed_places({96}), {.heads = 4, .scale = 0.25F, .longest = 96}));
  const CaseMemory memory(built);
  const auto on_device = device_->allocate(std::ssize(memory.bytes));
  std::vector<Op> ops;
  for (const Op& op : built.graph.segments.front().ops) ops.push_back(memory.bind(op, on_device.get()));
  const auto executable = device_->prepare(ops);
  const auto run = [&] {
    std::vector<std::byte> bytes(memory.bytes.size());
    device_->write(on_device.get(), memory.bytes);
    executable->run();
    device_->read(bytes, on_device.get());
    return bytes;
  };
  const std::vector<std::byte> first = run();
  EXPECT_TRUE(first != memory.bytes);
  EXPECT_TRUE(run() == first);
}

INSTANTIATE_TEST_SUITE_P(Gpu, MatrixKernels, test::each_gpu(), test::name_of_gpu);

}  // namespace
}  // namespace hone::gpu
