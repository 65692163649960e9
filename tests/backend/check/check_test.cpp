// The suite itself: it reaches every op, and it notices planted faults.
#include "backend/check/check.h"

#include <gmock/gmock.h>

#include <set>

#include "backend/check/first_use.h"
#include "base/error.h"
#include "graph/ops/convolution_parts.h"
#include "support/files.h"
#include "support/reference_device.h"

namespace hone {
namespace {

using testing::HasSubstr;

// What the suite says of a device that runs ops of one kind through `faulty`.
template <typename Kind>
std::string verdict_on(std::string_view check_name, const std::function<void(Kind)>& faulty) {
  test::ReferenceDevice device([&](const Op& op) {
    if (const auto* kind = std::get_if<Kind>(&op)) {
      faulty(*kind);
    } else {
      run_reference(op);
    }
  });
  for (const Check& check : all_checks()) {
    if (check.name == check_name) return run_check(device, check).value_or("passed");
  }
  return "no such check";
}

TEST(Check, TheReferencePassesAndEveryOpIsReached) {
  std::set<size_t> kinds;
  test::ReferenceDevice device([&](const Op& op) {
    kinds.insert(op.index());
    if (const auto* convolution = std::get_if<Convolution>(&op)) {
      for (const Op& part : parts_of(*convolution)) kinds.insert(part.index());
    }
    run_reference(op);
  });
  for (const Check& check : all_checks()) EXPECT_EQ(run_check(device, check), std::nullopt) << check.name;
  EXPECT_EQ(kinds.size(), std::variant_size_v<Op>);
}

TEST(Check, AFaultyKernelIsNoticedEvenIfTimingWouldNotChooseIt) {
  struct WithAnIdleWay : test::ReferenceDevice {
    std::vector<Way> other_ways(const Op& /*op*/) override {
      std::vector<Way> ways;
      ways.push_back({"idle tiles", prepare({})});
      return ways;
    }
  } device;
  EXPECT_THAT(run_check(device, all_checks().front()).value_or(""), HasSubstr("with idle tiles"));
}

TEST(Check, AnUnwrittenRowIsNoticed) {
  const auto skip_last_row = [](Activation op) {
    --op.x.rows;
    run_reference(op);
  };
  EXPECT_THAT(verdict_on<Activation>("silu, 7x29, bfloat16", skip_last_row), HasSubstr("nan at [6, 0]"));
}

TEST(Check, AWritePastTheEndIsNoticed) {
  const auto overrun = [](Activation op) {
    run_reference(op);
    op.out.data[op.out.extent_bytes()] = std::byte{0};
  };
  EXPECT_THAT(verdict_on<Activation>("silu, 7x29, float32", overrun), HasSubstr("wrote outside"));
}

TEST(Check, TheOtherGeluIsNoticed) {
  const auto approximate = [](Activation op) {
    op.kind = ActivationKind::gelu_tanh;
    run_reference(op);
  };
  EXPECT_THAT(verdict_on<Activation>("gelu, 7x29, float32", approximate), HasSubstr("relative error"));
}

TEST(Check, RoundingToNearestInPlaceOfStochasticIsNoticed) {
  const auto nearest = [](const Accumulate& op) { run_reference(Add{op.total, op.x, op.total}); };
  EXPECT_THAT(verdict_on<Accumulate>("stochastic accumulation of 3001, bfloat16", nearest),
              HasSubstr("relative error"));
}

TEST(Check, ASlotThatIsOneOffIsNoticed) {
  const auto shift_last = [](const Route& op) {
    run_reference(op);
    ++reinterpret_cast<int32_t*>(op.out.slots.data)[op.out.slots.size() - 1];
  };
  EXPECT_THAT(verdict_on<Route>("routes of many tokens, float32", shift_last), HasSubstr("at [2099, 1]"));
}

TEST(Check, AnErrorOfTheDeviceIsAFindingThatEndsTheRun) {
  test::ReferenceDevice device([](const Op& op) {
    if (std::holds_alternative<Rope>(op)) fail("an illegal address");
    run_reference(op);
  });
  const SuiteResult result = run_checks(device, "rope, heads", false);
  EXPECT_THAT(result.failures,
              testing::ElementsAre(HasSubstr("rope, heads 6 wide, float32: an illegal address")));
  EXPECT_EQ(result.not_run, 5);
}

class FirstUse : public testing::Test {
 protected:
  void SetUp() override { setenv("XDG_CACHE_HOME", cache.path().c_str(), 1); }
  void TearDown() override { unsetenv("XDG_CACHE_HOME"); }

  // Each op that the device has run, by its kind and the type of an operand that holds numbers.
  using Kinds = std::set<std::pair<size_t, DType>>;
  static void add_kinds(Kinds& kinds, const Op& op) {
    for (const Use& use : uses_of(op)) kinds.emplace(op.index(), use.tensor.dtype);
  }

  static Kinds kinds_run_in(const std::string& circumstances) {
    Kinds kinds;
    test::ReferenceDevice device([&](const Op& op) {
      add_kinds(kinds, op);
      run_reference(op);
    });
    check_first_use(device, "hip:0", circumstances);
    return kinds;
  }

  test::TempFolder cache;
};

TEST_F(FirstUse, ItReachesEveryOpInEveryTypeAndIsRemembered) {
  Kinds all;
  for (const Check& check : all_checks()) {
    Case built(check.dtype, check.gradient_dtype);
    check.build(built);
    for (const Segment& segment : built.graph.segments) {
      for (const Op& op : segment.ops) {
        add_kinds(all, op);
        if (const auto* transfer = std::get_if<Transfer>(&op)) add_kinds(all, Await{*transfer});
        if (const auto* collective = std::get_if<Collective>(&op))
          add_kinds(all, AwaitCollective{*collective});
      }
    }
  }
  EXPECT_EQ(kinds_run_in("a card"), all);
  EXPECT_TRUE(kinds_run_in("a card").empty());
  EXPECT_FALSE(kinds_run_in("a card with a new runtime").empty());
}

TEST_F(FirstUse, ACacheThatCannotBeWrittenOnlyMeansThatItRunsAgain) {
  cache.write("hone", "a file, where a folder should be");
  EXPECT_FALSE(kinds_run_in("a card").empty());
  EXPECT_FALSE(kinds_run_in("a card").empty());
}

TEST_F(FirstUse, ACardThatComputesWronglyIsStoppedAndNotRemembered) {
  test::ReferenceDevice device([](Op op) {
    auto* product = std::get_if<Matmul>(&op);
    if (product != nullptr && product->a.dtype == DType::bf16) product->form.scale *= 1.02F;
    run_reference(op);
  });
  EXPECT_THAT([&] { check_first_use(device, "hip:1", "a card"); },
              testing::ThrowsMessage<RunError>(HasSubstr("`hone selftest --device hip:1`")));
  EXPECT_TRUE(std::filesystem::is_empty(cache.path()));
}

}  // namespace
}  // namespace hone
