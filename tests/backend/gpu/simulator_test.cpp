// The simulator itself: it runs correct kernels, and notices the faults of planted/faults.cu.
#include <gmock/gmock.h>

#include <cmath>

#include "backend/gpu/planted/parameters.h"
#include "backend/gpu/sim/driver.h"
#include "base/error.h"

namespace hone::gpu::planted {
namespace {

using testing::HasSubstr;

class Simulator : public testing::Test {
 protected:
  Launch launch(const std::string& kernel, int choice, int shared_bytes = 12, Grid grid = {}) {
    return launch_of(kernel, grid, threads, shared_bytes, Parameters{out_, choice});
  }

  std::string fault_of(const Launch& launch) {
    try {
      driver_->load(launch)();
    } catch (const RunError& error) {
      return error.what();
    }
    return "none";
  }

  std::unique_ptr<Driver> driver_ = sim::open_driver({"planted", Family::plain, 64});
  std::shared_ptr<std::byte> memory_ = driver_->allocate(threads * sizeof(float));
  float* out_ = reinterpret_cast<float*>(memory_.get());
};

TEST_F(Simulator, ReducesRunsWithinAWaveAndAcrossWaves) {
  for (const int run : {1, 8, 64, 192}) {
    ASSERT_EQ(fault_of(launch("sum_runs", run)), "none");
    for (int thread = 0; thread < threads; ++thread) {
      const int sum = run * (thread / run * run) + run * (run - 1) / 2;
      ASSERT_EQ(out_[thread], sum) << run << " " << thread;
    }
  }
}

TEST_F(Simulator, AMissingBarrierIsAFaultWhicheverThreadRunsFirst) {
  for (const auto& [first, second] : {std::pair{0, 0}, {3, 60}, {60, 3}, {5, 130}, {130, 5}}) {
    for (const Between between :
         {Between::nothing, Between::shuffle, Between::wave_barrier, Between::barrier}) {
      const bool is_ordered = first == second || between == Between::barrier ||
                              (between == Between::wave_barrier && first / 64 == second / 64);
      for (const int writes : {0, 1, 2, 3}) {
        const Pair pair{out_, first, second, writes / 2 == 1, writes % 2 == 1, between};
        EXPECT_THAT(fault_of(launch_of("access_twice", {}, threads, 12, pair)),
                    HasSubstr(is_ordered || writes == 0 ? "none" : "a barrier is missing"))
            << first << " " << second << " " << static_cast<int>(between) << " " << writes;
      }
    }
  }
}

TEST_F(Simulator, ARaceNamesTheKernelTheByteAndBothThreads) {
  EXPECT_EQ(fault_of(launch_of("access_twice", {}, threads, 12, Pair{out_, 130, 5, true, false})),
            "the kernel access_twice failed on sim:planted, in block (0, 0, 0): in thread 5, a barrier is "
            "missing: it reads byte 4 of shared memory, which thread 130 wrote");
}

TEST_F(Simulator, AWriteRacesWithAReadThatLaterReadsHaveFollowed) {
  for (const int writer : {0, 63, 64, threads - 1}) {
    EXPECT_THAT(fault_of(launch("overwrite_what_all_read", writer)), HasSubstr("a barrier is missing"))
        << writer;
  }
}

TEST_F(Simulator, ThreadsThatDivergeAtABarrierOrAShuffleAreAFault) {
  EXPECT_THAT(fault_of(launch("skip_barrier", 5)), HasSubstr("thread 4 has returned, but another waits"));
  EXPECT_THAT(fault_of(launch("skip_barrier", 64)), HasSubstr("diverged"));
  EXPECT_THAT(fault_of(launch("two_barriers", 1)), HasSubstr("diverged"));
  EXPECT_THAT(fault_of(launch("skip_shuffle", 9)), HasSubstr("diverged"));
  EXPECT_EQ(fault_of(launch("skip_barrier", 0)), "none");
}

TEST_F(Simulator, SharedMemoryEndsWhereTheLaunchSays) {
  for (const std::string verb : {"read", "write"}) {
    EXPECT_EQ(fault_of(launch(verb + "_shared", 2)), "none");
    EXPECT_THAT(fault_of(launch(verb + "_shared", 3)),
                HasSubstr(verb + "s out of bounds: 4 bytes at offset 12 of shared memory, which has 12"));
    EXPECT_THAT(fault_of(launch(verb + "_shared", -1)), HasSubstr("at offset -4 of shared memory"));
  }
  EXPECT_THAT(fault_of(launch("sum_runs", 64, 8)), HasSubstr("more shared memory than the launch asked for"));
}

TEST_F(Simulator, GlobalMemoryEndsWhereItsAllocationDoes) {
  for (const std::string verb : {"read", "write"}) {
    EXPECT_EQ(fault_of(launch(verb + "_global", threads - 1)), "none");
    EXPECT_THAT(fault_of(launch(verb + "_global", threads)),
                HasSubstr(verb + "s out of bounds: 4 bytes at offset 768 of an allocation, which has 768"));
    EXPECT_THAT(fault_of(launch(verb + "_global", -1)), HasSubstr("at offset -4 of an allocation"));
    EXPECT_THAT(fault_of(launch(verb + "_global", 1 << 30)), HasSubstr("out of bounds"));
  }
  memory_.reset();
  EXPECT_THAT(fault_of(launch("write_global", 0)), HasSubstr("out of bounds"));
}

TEST_F(Simulator, AVectorAccessMustBeAlignedAndWhollyInside) {
  memory_ = driver_->allocate(40);
  out_ = reinterpret_cast<float*>(memory_.get());
  EXPECT_EQ(fault_of(launch("copy_vector", 4)), "none");
  EXPECT_THAT(fault_of(launch("copy_vector", 2)), HasSubstr("not aligned"));
  EXPECT_THAT(fault_of(launch("copy_vector", 8)), HasSubstr("16 bytes at offset 32"));
}

TEST_F(Simulator, ALaunchMustKeepToTheTargetsLimits) {
  EXPECT_THAT(fault_of(launch("sum_runs", 1, 65537)), HasSubstr("65537 bytes of shared memory"));
  EXPECT_THAT(fault_of(launch("sum_runs", 1, 12, {0})), HasSubstr("0 blocks in x"));
  EXPECT_THAT(fault_of(launch("sum_runs", 1, 12, {1 << 25})), HasSubstr("blocks in x"));
  EXPECT_THAT(fault_of(launch("sum_runs", 1, 12, {1, 65536})), HasSubstr("65536 blocks in y"));
  EXPECT_THAT(fault_of(launch_of("sum_runs", {}, 256, 12, Parameters{})),
              HasSubstr("256 threads in a block"));
  EXPECT_THAT(fault_of(launch_of("sum_runs", {}, 96, 12, Parameters{})), HasSubstr("outside whole waves"));
  EXPECT_THAT(fault_of(launch_of("sum_runs", {}, 64, 12, 0)), HasSubstr("4 bytes of parameters"));
  EXPECT_THAT(fault_of(launch("absent", 0)), HasSubstr("no kernel absent"));
}

class SimulatedHopper : public Simulator {
 protected:
  SimulatedHopper() {
    driver_ = sim::open_driver({"planted", Family::mma, 32, {.is_hopper = true}});
    memory_ = driver_->allocate(threads * sizeof(float));
    out_ = reinterpret_cast<float*>(memory_.get());
  }

  std::string fault_with(const std::string& kernel, Slip slip) {
    return fault_of(launch_of(kernel, {}, 128, 8192, Parameters{out_, static_cast<int>(slip)}));
  }
};

TEST_F(SimulatedHopper, AnMbarrierOrdersAccessesAndOneThatNeverEndsIsAFault) {
  EXPECT_EQ(fault_with("hand_over", Slip::none), "none");
  EXPECT_EQ(out_[100], 7);
  EXPECT_THAT(fault_with("hand_over", Slip::reads_early), HasSubstr("a barrier is missing"));
  EXPECT_THAT(fault_with("hand_over", Slip::lacks_an_arrival),
              HasSubstr("an mbarrier that nothing will end"));
}

TEST_F(SimulatedHopper, AProductIsWrongIfItsSumsOrItsFactorsAreTouchedBeforeItIsAwaited) {
  const auto sum_with = [&](Slip slip) {
    EXPECT_EQ(fault_with("multiply_ones", slip), "none");
    return out_[100];
  };
  EXPECT_EQ(sum_with(Slip::none), 16);
  EXPECT_TRUE(std::isnan(sum_with(Slip::reads_early)));
  EXPECT_EQ(sum_with(Slip::overwrites_early), 0);
}

}  // namespace
}  // namespace hone::gpu::planted
