#include "backend/check/check.h"
#include "backend/gpu/cards.h"
#include "support/diverged_routes.h"

namespace hone {
namespace {

// `make dist` embeds these. PTX serves later cards too, so four targets cover all of NVIDIA's.
TEST(Targets, EachFamilyHasItsCardsAndWaveWidth) {
  using enum gpu::Family;
  const auto names = [](gpu::Family family, int wave) {
    std::string list;
    for (const gpu::CompiledTarget& target : gpu::known_targets()) {
      if (target.family == family && target.wave == wave)
        list.append(list.empty() ? "" : " ").append(target.name);
    }
    return list;
  };
  EXPECT_EQ(names(plain, 64), "gfx803 gfx900 gfx906 gfx90c");
  EXPECT_EQ(names(plain, 32),
            "gfx1010 gfx1011 gfx1012 gfx1030 gfx1031 gfx1032 gfx1033 gfx1034 gfx1035 gfx1036 sm_60");
  EXPECT_EQ(names(wmma, 32), "gfx1100 gfx1101 gfx1102 gfx1103 gfx1150 gfx1151 gfx1152 gfx1153");
  EXPECT_EQ(names(wmma12, 32), "gfx1200 gfx1201");
  EXPECT_EQ(names(mfma, 64), "gfx908 gfx90a gfx942 gfx950");
  EXPECT_EQ(names(mma, 32), "sm_80 sm_89 sm_90a");
}

class Kernels : public test::OnEachGpu {
 protected:
  void expect_to_pass(void (*add_checks)(Checks&)) {
    Checks checks(/*with_large=*/false);
    add_checks(checks);
    ASSERT_FALSE(checks.list.empty());
    for (const Check& check : checks.list) EXPECT_EQ(run_check(*device_, check), std::nullopt) << check.name;
  }
};

TEST_P(Kernels, ProductsMatchTheReference) { expect_to_pass(add_matmul_checks); }
TEST_P(Kernels, ExpertsProductsMatchTheReference) { expect_to_pass(add_grouped_checks); }
TEST_P(Kernels, AttentionMatchesTheReference) { expect_to_pass(add_attention_checks); }
TEST_P(Kernels, LayersMatchTheReference) { expect_to_pass(add_layer_checks); }
TEST_P(Kernels, RoutingMatchesTheReference) { expect_to_pass(add_routing_checks); }
TEST_P(Kernels, PicturesMatchTheReference) { expect_to_pass(add_picture_checks); }
TEST_P(Kernels, SparseTablesMatchTheReference) { expect_to_pass(add_bag_checks); }
TEST_P(Kernels, UpdatesMatchTheReference) { expect_to_pass(add_update_checks); }
TEST_P(Kernels, StorageMatchesTheReference) { expect_to_pass(add_storage_checks); }
TEST_P(Kernels, LorasJoinedProductsMatchTheReference) { expect_to_pass(add_low_rank_checks); }

TEST_P(Kernels, LogitsThatAreNotFiniteStillGiveValidRoutes) {
  test::expect_valid_routes_after_divergence(*device_);
}

TEST_P(Kernels, Fp8MatchesTheReferenceWhereTheCardHasIt) {
  const bool has_it = GetParam().starts_with("gfx12") || GetParam() == "gfx942" || GetParam() == "gfx950" ||
                      GetParam() == "sm_90a";
  if (GetParam() != "cuda") {
    EXPECT_EQ(device_->has_fp8(), has_it);
  }
  if (device_->has_fp8()) expect_to_pass(add_fp8_checks);
}

INSTANTIATE_TEST_SUITE_P(Gpu, Kernels, test::each_gpu(), test::name_of_gpu);

}  // namespace
}  // namespace hone
