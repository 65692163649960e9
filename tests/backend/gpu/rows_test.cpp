// What the suite of checks cannot hold: rows too long to allocate, and values that are not finite.
#include "backend/gpu/rows.h"

#include <gmock/gmock.h>

#include <cmath>
#include <cstring>

#include "backend/gpu/kernels/platform/rounding.h"
#include "backend/gpu/products.h"
#include "backend/gpu/sim/driver.h"
#include "base/mxfp4.h"

namespace hone::gpu {
namespace {

class Rows : public testing::Test {
 protected:
  // Values in the simulated card's memory, which is the host's too.
  template <typename T>
  std::span<T> on_card(const std::vector<T>& values) {
    auto* const begin =
        reinterpret_cast<T*>(memory_.emplace_back(driver_->allocate(values.size() * sizeof(T))).get());
    return {begin, std::copy(values.begin(), values.end(), begin)};
  }

  // A row of `skipped` more elements, of which only the last are there.
  template <typename T>
  static Tensor row(std::span<T> values, DType dtype, int64_t skipped = 0) {
    const int64_t cols = skipped + std::ssize(values);
    const uintptr_t start = reinterpret_cast<uintptr_t>(values.data()) - skipped * sizeof(T);
    return {
        .dtype = dtype, .rows = 1, .cols = cols, .stride = cols, .data = reinterpret_cast<std::byte*>(start)};
  }

  void run(const auto& op) { load_all(*driver_, launches(op, driver_->target()))(); }

  // Its pages cost nothing until they are touched.
  std::span<uint8_t> untouched(int64_t bytes) {
    auto* const begin =
        reinterpret_cast<uint8_t*>(memory_.emplace_back(driver_->allocate_pinned(bytes)).get());
    return {begin, begin + bytes};
  }

  // The last eight of very many elements.
  std::vector<float> end_of(std::span<uint8_t> packed, Packing packing, int64_t elements) {
    const auto out = on_card(std::vector<uint16_t>(8));
    Launch launch = launches(Dequantize{row(packed, DType::u8), row(out, DType::bf16, elements - 8), packing},
                             driver_->target())
                        .front();
    Extent extent{};
    std::memcpy(&extent, launch.parameters.data(), sizeof(extent));
    EXPECT_EQ(extent.pieces, elements / 8);
    extent = {1, elements - 8, 1};
    std::memcpy(launch.parameters.data(), &extent, sizeof(extent));
    launch.grid = {};
    driver_->load(launch)();
    std::vector<float> values(out.size());
    std::ranges::transform(out, values.begin(), from_bf16);
    return values;
  }

  std::unique_ptr<Driver> driver_ = sim::open_driver(simulated_targets().front());
  std::vector<std::shared_ptr<std::byte>> memory_;
};

TEST_F(Rows, TheOptimizerDecaysAndRoundsByAnIndexPastTwoToThe32) {
  constexpr int64_t skipped = int64_t{1} << 32;
  const auto weights = on_card(std::vector(7, to_bf16(1))),
             gradients = on_card(std::vector(7, to_bf16(0x1p-8F)));
  const auto schedule = on_card<float>({0.5F, 1, 1}), sum_squares = on_card<float>({1});
  const auto key = on_card<random::Key>({77});
  const OptimizerStep op{.weights = row(weights, DType::bf16, skipped),
                         .gradients = row(gradients, DType::bf16, skipped),
                         .schedule = row(schedule, DType::f32),
                         .sum_squares = row(sum_squares, DType::f32),
                         .key = row(key, DType::i32),
                         .form = {.weight_decay = 0.5F, .decayed = skipped + 3}};
  const std::vector<Launch> whole_pieces_and_rest = launches(op, driver_->target());
  ASSERT_EQ(whole_pieces_and_rest.size(), 2U);
  driver_->load(whole_pieces_and_rest.back())();
  for (int i = 0; i < 7; ++i) {
    const float exact = (i < 3 ? 0.75F : 1) - 0x1p-9F;
    EXPECT_EQ(weights[i], to_bf16_stochastic(exact, random::draw_long(77, skipped + i))) << i;
  }
}

constexpr int64_t past_two_to_the_31 = int64_t{128} * 5760 * 3072;

TEST_F(Rows, Mxfp4IsReadPastTwoToThe31Elements) {
  const std::span packed = untouched(mxfp4::bytes_of(past_two_to_the_31));
  std::ranges::copy(std::array{0x10, 0x32, 0x54, 0xf6}, &packed[mxfp4::scales_at(past_two_to_the_31) - 4]);
  packed.back() = mxfp4::bias + 1;
  EXPECT_THAT(end_of(packed, Packing::mxfp4, past_two_to_the_31),
              testing::ElementsAre(0, 1, 2, 3, 4, 6, 8, -12));
}

TEST_F(Rows, Nf4IsReadPastTwoToThe31Elements) {
  const nf4::Layout layout(past_two_to_the_31, true);
  const std::span packed = untouched(layout.bytes);
  const nf4::Header header{.values = {0, 1, 2, 3, 4, 5, 6, 7}, .scale_values = {0, 4}, .offset = 1};
  const float maximum = 0.5F;
  std::memcpy(packed.data(), &header, sizeof(header));
  std::ranges::copy(std::array{0x01, 0x23, 0x45, 0x67}, &packed[layout.scales - 4]);
  packed[layout.maxima - 1] = 1;
  std::memcpy(&packed[layout.bytes - 4], &maximum, sizeof(maximum));
  EXPECT_THAT(end_of(packed, Packing::nested, past_two_to_the_31),
              testing::ElementsAre(0, 3, 6, 9, 12, 15, 18, 21));
}

TEST_F(Rows, ANanPassesThroughTheClamps) {
  const Tensor x = row(on_card<float>({NAN, 1, 1, NAN}), DType::f32);
  const auto clamped = on_card(std::vector<float>(4)), gated = on_card(std::vector<float>(2));
  run(Activation{x, {}, row(clamped, DType::f32), ActivationKind::clamp, 7});
  run(ClampedSwiglu{x, row(gated, DType::f32), 7});
  EXPECT_TRUE(std::isnan(clamped[0]) && std::isnan(gated[0]) && std::isnan(gated[1]));
}

TEST_F(Rows, ANanLogitReachesTheLossAndMinusInfinityDoesNot) {
  const auto logits = on_card(std::vector(40, -INFINITY)), loss = on_card<float>({0}),
             log_sum = on_card<float>({0});
  const auto label = on_card<int>({38});
  logits[38] = logits[39] = 3;
  const CrossEntropy op{row(logits, DType::f32), row(label, DType::i32), row(loss, DType::f32),
                        row(log_sum, DType::f32), 40};
  run(op);
  EXPECT_FLOAT_EQ(loss[0], std::log(2.0F));
  logits[21] = NAN;
  run(op);
  EXPECT_TRUE(std::isnan(loss[0]));
}

TEST_F(Rows, StochasticRoundingKeepsInfinitiesAndNans) {
  const auto x = on_card<uint16_t>({0x7f80, 0xff80, 0x7fff, 0xffff}),
             total = on_card(std::vector(4, to_bf16(1)));
  const auto key = on_card<random::Key>({1});
  run(Accumulate{row(x, DType::bf16), row(key, DType::i32), row(total, DType::bf16)});
  EXPECT_EQ(from_bf16(total[0]), INFINITY);
  EXPECT_EQ(from_bf16(total[1]), -INFINITY);
  EXPECT_TRUE(std::isnan(from_bf16(total[2])) && std::isnan(from_bf16(total[3])));
}

TEST(Rounding, ByIntegersIsThatOfTheHost) {
  for (uint32_t high = 0; high <= 0xffff; ++high) {
    for (const uint32_t low : {0U, 1U, 0x7fffU, 0x8000U, 0x8001U, 0xffffU}) {
      const auto value = std::bit_cast<float>(high << 16 | low);
      const uint32_t pair = pack_bf16_by_integers(value, -value);
      ASSERT_EQ(pair, std::isnan(value) ? 0x7fff7fffU : to_bf16(value) | uint32_t{to_bf16(-value)} << 16)
          << value;
    }
  }
}

}  // namespace
}  // namespace hone::gpu
