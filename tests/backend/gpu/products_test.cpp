// The choice among our kernels and a vendor's library, which the reference plays here.
#include "backend/gpu/products.h"

#include <gmock/gmock.h>

#include <cstdlib>
#include <cstring>

#include "backend/gpu/late_driver.h"
#include "backend/gpu/simulated_case.h"
#include "backend/reference/reference.h"
#include "base/error.h"
#include "support/files.h"

namespace hone::gpu {
namespace {

using testing::HasSubstr;

struct Library {
  std::string name = "the played library";
  double seconds = 0.1;
  float scale_error = 1;
  int64_t lacking_depth = 0;
  int products = 0;  // that it has done

  // Of its second way.
  double other_seconds = 100;
  int other_products = 0;
};

class PlayedBlas final : public Blas {
 public:
  PlayedBlas(test::LateDriver& driver, Library& library) : driver_(driver), library_(library) {}

  [[nodiscard]] std::string name() const override { return library_.name; }

  std::vector<Work> prepare(const Matmul& op) override {
    if (op.depth() == library_.lacking_depth) return {};
    Matmul its_own = op;
    its_own.form.scale *= library_.scale_error;
    const auto way = [&](int& count, const double& seconds) -> Work {
      return [this, its_own, &count, &seconds] {
        ++count;
        driver_.enqueue([its_own] { run_reference(its_own); }, seconds);
      };
    };
    return {way(library_.products, library_.seconds), way(library_.other_products, library_.other_seconds)};
  }

 private:
  test::LateDriver& driver_;
  Library& library_;
};

class ProductsTest : public testing::Test {
 protected:
  ProductsTest() { setenv("XDG_CACHE_HOME", caches_.path().c_str(), 1); }
  ~ProductsTest() override { unsetenv("XDG_CACHE_HOME"); }

  static Case& built(Case& c) {
    matmul_into(c.normal(8, 16), c.normal(8, 24), c.normal(16, 24), {.transpose_b = true, .accumulate = true},
                c.normal(1, 16));
    return c;
  }

  Products make_products(bool always = false) {
    return {driver_, std::make_unique<PlayedBlas>(driver_, library_), always};
  }

  bool goes_to_library(Products products) {
    const Work work = products.prepare(op_);
    const int before = library_.products;
    work();
    driver_.wait();
    return library_.products > before;
  }

  test::TempFolder caches_;
  test::LateDriver driver_;
  Library library_;
  Case case_{DType::bf16, DType::bf16};
  test::SimulatedCase memory_{built(case_), driver_};
  Matmul op_ = std::get<Matmul>(memory_.bind(case_.graph.segments[0].ops[0]));
};

TEST_F(ProductsTest, TheFasterOneIsKept) {
  EXPECT_TRUE(goes_to_library(make_products()));
  library_.seconds = 10;
  EXPECT_FALSE(goes_to_library(make_products()));
  EXPECT_TRUE(goes_to_library(make_products(/*always=*/true)));
}

TEST_F(ProductsTest, AWayThatTheLibraryRanksLowerWinsIfItIsClearlyFaster) {
  const auto takes_the_other = [&](double seconds) {
    library_.other_seconds = seconds;
    Products products = make_products();
    const Work work = products.prepare(op_);
    const int before = library_.other_products;
    work();
    driver_.wait();
    return library_.other_products > before;
  };
  EXPECT_FALSE(takes_the_other(0.098));
  EXPECT_TRUE(takes_the_other(0.09));
}

TEST_F(ProductsTest, AShapeThatTheLibraryLacksGoesToOurKernel) {
  library_.lacking_depth = op_.depth();
  EXPECT_FALSE(goes_to_library(make_products(/*always=*/true)));
}

TEST_F(ProductsTest, TrialsLeaveTheOpsMemoryAloneAndAreNotRepeated) {
  const std::vector<std::byte> before = memory_.bytes();
  Products products = make_products();
  products.prepare(op_);
  const int trials = library_.products;
  products.prepare(op_);
  driver_.wait();
  EXPECT_GT(trials, 0);
  EXPECT_EQ(library_.products, trials);
  EXPECT_TRUE(memory_.bytes() == before);
}

TEST_F(ProductsTest, ALibraryThatDisagreesIsNamedAndNotUsed) {
  library_.scale_error = 1.02F;
  testing::internal::CaptureStderr();
  EXPECT_FALSE(goes_to_library(make_products(/*always=*/true)));
  EXPECT_THAT(testing::internal::GetCapturedStderr(),
              HasSubstr("the played library differs from the CPU by"));
}

TEST_F(ProductsTest, OurKernelDoesNotTakeItsPlaceIfThatIsWrongToo) {
  library_.scale_error = 1.02F;
  driver_.is_skipped = [](const Launch& launch) { return launch.kernel.starts_with("gemm"); };
  EXPECT_THAT([&] { make_products().prepare(op_); },
              testing::ThrowsMessage<RunError>(HasSubstr("kernel for the product bfloat16 += a b^T")));
}

TEST_F(ProductsTest, ANewVersionOfTheLibraryIsTimedAnew) {
  Products first = make_products();
  first.prepare(op_);
  first.save_choices();
  library_.seconds = 10;
  EXPECT_TRUE(goes_to_library(make_products()));
  library_.name += " 2";
  EXPECT_FALSE(goes_to_library(make_products()));
}

// Products that are too large to simulate, and have no memory. Only the checks of their kernels run.
class TimedProducts : public ProductsTest {
 protected:
  static constexpr int depth = 8192;

  static bool is_large(const Launch& launch) {
    GemmParameters parameters{};
    if (!launch.kernel.starts_with("gemm")) return false;
    std::memcpy(&parameters, launch.parameters.data(), sizeof(parameters));
    return parameters.depth == depth;
  }

  TimedProducts() {
    driver_.is_skipped = [](const Launch& launch) {
      return is_large(launch) || launch.kernel.starts_with("sum");
    };
    driver_.on_launch = [this](const Launch& launch) {
      if (!is_large(launch)) return 0.0;
      launched_.push_back(fmt::format("{} in {}", launch.kernel, launch.grid.y));
      return launched_.back() == quickest_ ? quickest_seconds_ : 1;
    };
  }

  // The kernel and the parts of the depth that a new run gives to a product. Sets `timed_`.
  std::string choice_for(int64_t rows) {
    Graph graph;
    matmul(graph.temporary(DType::bf16, rows, depth), graph.temporary(DType::bf16, depth, 64));
    Products products(driver_, nullptr);
    launched_.clear();
    const Work work = products.prepare(std::get<Matmul>(graph.segments.front().ops.back()));
    products.save_choices();
    timed_ = {launched_.begin(), launched_.end()};
    work();
    return launched_.back();
  }

  [[nodiscard]] Path cache_file() const {
    return *std::filesystem::directory_iterator(caches_ / "hone/products");
  }

  std::string quickest_ = "gemm_slim_nn_bf16 in 1";
  double quickest_seconds_ = 0.5;
  std::vector<std::string> launched_;
  std::set<std::string> timed_;
};

TEST_F(TimedProducts, WhicheverPlanIsClearlyTheFastestWins) {
  quickest_seconds_ = 0.98;
  const std::string usual = choice_for(60);
  EXPECT_NE(usual, quickest_);
  const std::set<std::string> contenders = timed_;
  EXPECT_THAT(contenders, testing::SizeIs(testing::AllOf(testing::Ge(4), testing::Le(7))));
  quickest_seconds_ = 0.9;
  for (const std::string& contender : contenders) {
    std::filesystem::remove(cache_file());
    quickest_ = contender;
    EXPECT_EQ(choice_for(60), contender);
  }
}

TEST_F(TimedProducts, ALaterRunTimesOnlyShapesThatAreFarFromTheKnownOnes) {
  EXPECT_EQ(choice_for(60), quickest_);
  EXPECT_EQ(choice_for(57), quickest_);
  EXPECT_TRUE(timed_.empty());
  choice_for(56);
  EXPECT_FALSE(timed_.empty());
  choice_for(64);
  EXPECT_TRUE(timed_.empty());
}

TEST_F(TimedProducts, AWinnerThatIsWrongIsAnError) {
  driver_.is_skipped = [](const Launch& /*launch*/) { return true; };
  EXPECT_THAT([&] { choice_for(60); }, testing::ThrowsMessage<RunError>(HasSubstr("hone's slim kernel")));
}

TEST_F(TimedProducts, ADamagedCacheIsMended) {
  choice_for(60);
  const std::string sound = read_file(cache_file());
  const std::string without_winner = sound.substr(0, sound.find('\t') + 1);
  for (const std::string& damaged :
       {std::string("\xff\t\n"), without_winner + "library\n", sound.substr(0, sound.size() - 4)}) {
    write_file(cache_file(), damaged);
    EXPECT_EQ(choice_for(60), quickest_);
    EXPECT_EQ(read_file(cache_file()), sound);
  }
}

TEST_F(TimedProducts, ACacheThatCannotBeWrittenIsOnlyAWarning) {
  caches_.write("hone", "a file in the place of the folder");
  testing::internal::CaptureStderr();
  EXPECT_EQ(choice_for(60), quickest_);
  EXPECT_THAT(testing::internal::GetCapturedStderr(), HasSubstr("will time its products again"));
}

TEST_F(ProductsTest, RunsThatOverlapKeepEachOthersWinners) {
  Choices first("a card");
  Choices second("a card");
  first.set("one", "large");
  second.set("other", "small");
  first.save();
  second.save();
  EXPECT_EQ(Choices("a card").winner_of("one"), "large");
  EXPECT_EQ(Choices("a card").winner_of("other"), "small");
  EXPECT_EQ(Choices("another card").winner_of("one"), "");
}

}  // namespace
}  // namespace hone::gpu
