// Real ranks, each a process of rank/main.cpp. A run has a network of its own, since launchers listen on
// every interface, and so that runs side by side do not share ports.
#include <gmock/gmock.h>
#include <sys/wait.h>

#include <cstdlib>

#include "backend/gpu/gpu.h"
#include "base/error.h"
#include "support/files.h"

namespace hone {
namespace {

using testing::AllOf;
using testing::EndsWith;
using testing::HasSubstr;
using testing::Not;

const std::string rank_program = HONE_COLLECTIVE_RANK;
const std::string open_mpi_run = "mpirun.openmpi --allow-run-as-root --oversubscribe";
const std::string mpich_run = "mpirun.mpich -hosts 127.0.0.1 -launcher fork";

// What it printed, and then its status.
std::string shell_outcome(const std::string& command) {
  const test::TempFolder folder;
  const int status = std::system(  // NOLINT(bugprone-command-processor)
      fmt::format("cd {} && ({}) >printed 2>&1 </dev/null", folder.path().string(), command).c_str());
  return fmt::format("{}status {}", read_file(folder.path() / "printed"), WEXITSTATUS(status));
}

// MPI's libraries do not free all that they take.
std::string run_apart(const std::string& command) {
  return shell_outcome(
      fmt::format("ASAN_OPTIONS=detect_leaks=0 timeout 60 unshare --net {} sh -c 'ip link set lo up && {}'",
                  geteuid() == 0 ? "" : "--map-root-user", command));
}

std::string run_ranks(const std::string& before, const std::string& arguments) {
  return run_apart(fmt::format("{} {} {}", before, rank_program, arguments));
}

auto succeeds_with(const std::string& text) { return AllOf(HasSubstr(text), EndsWith("status 0")); }
auto is_refused_with(const std::string& text) { return AllOf(HasSubstr(text), EndsWith("status 2")); }

class RanksApart : public testing::Test {
 protected:
  void SetUp() override {
    if (run_apart("true") != "status 0") GTEST_SKIP() << "no network namespace can be made here";
  }
};

class Mpi : public RanksApart {
 protected:
  void SetUp() override {
    if (!shell_outcome("command -v mpirun.openmpi && command -v mpirun.mpich").ends_with("status 0"))
      GTEST_SKIP() << "Open MPI and MPICH are not both installed";
    RanksApart::SetUp();
  }
};

TEST_F(Mpi, OpenMpiGivesTheExactResults) {
  EXPECT_THAT(run_ranks(open_mpi_run + " -n 2", "sim:gfx1101 every_kind"),
              succeeds_with("2 ranks agree through Open MPI v"));
  EXPECT_THAT(run_ranks(open_mpi_run + " -n 3", "cpu every_kind"), succeeds_with("3 ranks agree"));
}

TEST_F(Mpi, MpichGivesTheExactResults) {
  EXPECT_THAT(run_ranks(mpich_run + " -n 2", "cpu every_kind"),
              succeeds_with("2 ranks agree through MPICH "));
  EXPECT_THAT(run_ranks(mpich_run + " -n 3", "sim:gfx1101 every_kind"), succeeds_with("3 ranks agree"));
}

TEST_F(Mpi, RanksNeedNoMpirun) {
  EXPECT_THAT(run_ranks("", "cpu every_kind 4"), succeeds_with("4 ranks agree through MPICH "));
}

TEST_F(Mpi, NodesNeedNoMpirun) {
  const std::string node = rank_program + " cpu every_kind 2";
  EXPECT_THAT(
      run_apart(fmt::format("export NNODES=2 MASTER_ADDR=127.0.0.1 MASTER_PORT=29500 UCX_TLS=tcp,self; "
                            "NODE_RANK=1 {0} & NODE_RANK=0 {0} && wait $!",
                            node)),
      succeeds_with("4 ranks agree through MPICH "));
}

TEST_F(Mpi, AWaitForALateRankLeavesTheCoreFree) {
  EXPECT_THAT(run_ranks("", "cpu late 2"), succeeds_with("agree"));
}

TEST_F(Mpi, AKilledRankIsNamed) {
  EXPECT_THAT(run_ranks("", "cpu killed 3"),
              AllOf(HasSubstr("rank 1"), Not(HasSubstr("MPI_")), EndsWith("status 1")));
}

TEST_F(Mpi, AFailingRankDoesNotWaitForTheOthers) {
  for (const std::string device : {"cpu", "sim:gfx1101"}) {
    EXPECT_THAT(run_ranks("", device + " failing 2"),
                AllOf(HasSubstr("this rank fails"), EndsWith("status 1")));
  }
}

TEST_F(Mpi, ALibraryThatDoesNotSuitTheLauncherIsRefused) {
  EXPECT_THAT(run_ranks("HONE_MPI_LIBRARY=libmpich.so.12 " + open_mpi_run + " -n 2", "cpu every_kind"),
              HasSubstr("for rank 0 of 1, so it does not suit the launcher"));
  EXPECT_THAT(run_ranks("HONE_MPI_LIBRARY=libmpi.so.40", "cpu every_kind 2"),
              is_refused_with("need MPICH unless mpirun starts them"));
  EXPECT_THAT(run_ranks("HONE_MPI_LIBRARY=/none/libmpi.so", "cpu every_kind 2"),
              is_refused_with("there is no such library"));
}

class MockRccl : public RanksApart {
 protected:
  void SetUp() override {
    if (!std::filesystem::exists(HONE_MOCK_ROCM "/lib/librccl.so.1"))
      GTEST_SKIP() << "the mocks are not built";
    RanksApart::SetUp();
  }

  static std::string on_cards(const std::string& cards, const std::string& arguments) {
    return run_ranks(fmt::format("ROCM_PATH={} MOCK_RCCL_FOLDER=. MOCK_HIP_CARDS={}", HONE_MOCK_ROCM, cards),
                     "hip " + arguments);
  }
};

TEST_F(MockRccl, CardsGiveTheExactResults) {
  EXPECT_THAT(on_cards("gfx1101,gfx1101,gfx1101", "every_kind 3"),
              succeeds_with("3 ranks agree through RCCL 2.21.5"));
}

TEST_F(MockRccl, TwoRanksOnOneCardAreRefused) {
  EXPECT_THAT(on_cards("gfx1101", "every_kind 2"), is_refused_with("two ranks have the same card"));
}

TEST_F(MockRccl, AFailingRankDoesNotWaitForTheOthers) {
  EXPECT_THAT(on_cards("gfx1101,gfx1101", "failing 2"),
              AllOf(HasSubstr("this rank fails"), EndsWith("status 1")));
}

TEST(SimulatedCollectives, OneThatIsNotAwaitedHasNotRun) {
  const auto device = open_simulator("gfx1101");
  const auto memory = device->allocate(2);
  const auto byte_at = [&](int offset) {
    return Tensor{.dtype = DType::u8, .rows = 1, .cols = 1, .stride = 1, .data = memory.get() + offset};
  };
  const Collective op{Collective::Kind::gather, byte_at(0), byte_at(1)};
  *op.part.data = std::byte{7};
  device->prepare({op})->run();
  device->wait();
  EXPECT_EQ(*op.whole.data, std::byte{0});
  device->prepare({op, AwaitCollective{op}})->run();
  EXPECT_EQ(*op.whole.data, std::byte{7});
}

}  // namespace
}  // namespace hone
