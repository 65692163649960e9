#include <gmock/gmock.h>

#include <cstdlib>
#include <numeric>

#include "backend/gpu/cards.h"
#include "backend/gpu/cuda/driver.h"
#include "backend/gpu/images.h"
#include "base/system.h"
#include "support/errors.h"

namespace hone {
namespace {

using test::refusal;
using testing::Each;
using testing::HasSubstr;

class GpuDevice : public test::OnEachGpu {
 protected:
  Tensor floats(int64_t count) {
    memory_.push_back(device_->allocate(count * 4));
    return {.rows = 1, .cols = count, .stride = count, .data = memory_.back().get()};
  }

  std::vector<float> read(const Tensor& row) {
    std::vector<float> values(row.cols);
    device_->read(std::as_writable_bytes(std::span(values)), row.data);
    return values;
  }

  std::vector<std::shared_ptr<std::byte>> memory_;
};

TEST_P(GpuDevice, MemoryStartsAsZerosAndKeepsWhatIsWritten) {
  const Tensor row = floats(2'500'001);  // more than one slot of the staging ring
  std::vector<float> values(row.cols);
  EXPECT_TRUE(read(row) == values);
  std::iota(values.begin(), values.end(), 1.0F);
  device_->write(row.data, std::as_bytes(std::span(values)));
  EXPECT_TRUE(read(row) == values);
}

TEST_P(GpuDevice, PreparingDoesNothingAndEachRunSeesTheWritesBeforeIt) {
  const Tensor step = floats(1);
  const Tensor total = floats(1);
  const auto add = device_->prepare({Fill{floats(1), 1}, Add{total, step, total}});
  for (int i = 1; i <= 100; ++i) {
    const auto value = static_cast<float>(i);
    device_->write(step.data, std::as_bytes(std::span(&value, 1)));
    add->run();
  }
  device_->prepare({Fill{total, -1}});
  EXPECT_THAT(read(total), Each(5050));
}

TEST_P(GpuDevice, ATimedRunDoesTheWorkOnceAndTimesEachOp) {
  const Tensor x = floats(9);
  device_->prepare({Fill{x, 1}})->run();
  const auto twice = device_->prepare({Add{x, x, x}, Add{x, x, x}});
  EXPECT_THAT(twice->run_timed(), testing::ElementsAre(testing::Gt(0), testing::Gt(0)));
  EXPECT_THAT(read(x), Each(4));
}

TEST_P(GpuDevice, AnExecutableMayBeEmpty) {
  const auto nothing = device_->prepare({});
  nothing->run();
  EXPECT_THAT(nothing->run_timed(), testing::IsEmpty());
}

TEST_P(GpuDevice, TooMuchMemoryIsRefused) {
  EXPECT_THAT(refusal([&] { device_->allocate(int64_t{1} << 46); }), HasSubstr("has no room for 64.0 TiB"));
}

INSTANTIATE_TEST_SUITE_P(Gpu, GpuDevice, test::each_gpu(), test::name_of_gpu);

TEST(OpenGpu, WhatIsNotThereIsRefusedByName) {
  EXPECT_THAT(refusal([] { open_simulator("gfx1"); }), HasSubstr(" sim:gfx1101"));
  EXPECT_THAT(refusal([] { open_cuda(99); }), HasSubstr("there is no cuda:99"));
}

// In a new process, which finds the mock first.
TEST(OpenGpuDeathTest, ADriverThatDoesNotStartIsAnErrorAndNotTheLackOfACard) {
  testing::GTEST_FLAG(death_test_style) = "threadsafe";
  const std::string path = environment("LD_LIBRARY_PATH").value_or("");
  setenv("LD_LIBRARY_PATH", (HONE_BROKEN_DRIVER_FOLDER ":" + path).c_str(), 1);
  const auto count_cards = [] {
    try {
      cuda_device_count();
    } catch (const RunError& error) {
      std::cerr << error.what();
    }
    std::_Exit(0);
  };
  EXPECT_EXIT(count_cards(), testing::ExitedWithCode(0), "installed but does not start: error 803");
  setenv("LD_LIBRARY_PATH", path.c_str(), 1);
}

TEST(OpenGpu, AnUnknownSettingForTheLibraryIsRefused) {
  setenv("HONE_BLAS", "off", 1);
  EXPECT_THAT(refusal([] { open_cuda(0); }), HasSubstr("HONE_BLAS is \"off\""));
  unsetenv("HONE_BLAS");
}

TEST(OpenGpu, ACardGetsTheNewestCodeThatRunsOnIt) {
  const std::vector<gpu::CompiledTarget> targets{{"gfx1101"}, {"sm_90a"}, {"sm_86"}, {"sm_80"}};
  const auto chosen = [&](int capability) {
    const gpu::CompiledTarget* target = gpu::cuda::best_target(targets, capability);
    return target != nullptr ? target->name : "none";
  };
  EXPECT_EQ(chosen(75), "none");
  EXPECT_EQ(chosen(80), "sm_80");
  EXPECT_EQ(chosen(89), "sm_86");
  EXPECT_EQ(chosen(90), "sm_90a");
  EXPECT_EQ(chosen(120), "sm_86");
}

TEST(OpenGpu, TheProgramHoldsPtxForNvidiaAndCodeObjectsForAmd) {
  ASSERT_GE(gpu::embedded_targets().size(), 2U);
  for (const gpu::CompiledTarget& target : gpu::embedded_targets()) {
    const std::vector<std::string> images = gpu::unpack_images(target);
    ASSERT_GT(images.size(), 1U);
    for (const std::string_view image : images) {
      EXPECT_TRUE(image.starts_with(target.name.starts_with("sm_") ? "//" : "\177ELF")) << target.name;
      const bool shares_code = target.name == "sm_89" || target.name == "sm_90a";
      EXPECT_NE(image.find(shares_code ? ".target sm_" : target.name), std::string_view::npos);
    }
    EXPECT_THAT(images, testing::Contains(testing::HasSubstr(std::string(target.name))));
  }
}

}  // namespace
}  // namespace hone
