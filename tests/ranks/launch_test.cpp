#include "ranks/launch.h"

#include <gmock/gmock.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <sstream>

#include "ranks/slurm.h"
#include "support/errors.h"

namespace hone::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using Launcher = Launch::Launcher;

// With these variables and no others. A later one replaces an earlier.
Launch launch_with(const std::string& variables, std::optional<int> gpus = {}) {
  std::istringstream lines(variables);
  std::vector<std::string> entries;
  const char separator = variables.starts_with("HONE_") ? '\n' : ' ';
  for (std::string entry; std::getline(lines, entry, separator);) entries.insert(entries.begin(), entry);
  std::vector<char*> pointers(entries.size() + 1);
  std::ranges::transform(entries, pointers.begin(), [](std::string& entry) { return entry.data(); });
  const std::shared_ptr<void> restorer(nullptr, [earlier = environ](void*) { environ = earlier; });
  environ = pointers.data();
  return read_launch(gpus);
}

std::string place_with(const std::string& variables, std::optional<int> gpus = {}) {
  const Launch launch = launch_with(variables, gpus);
  return fmt::format(
      "{} of {}, {} here{}{}", launch.ranks.own, launch.ranks.count,
      launch.knows_node ? fmt::format("{} of {}", launch.on_node.own, launch.on_node.count) : "some",
      launch.starts_node ? ", to start" : "", launch.address.empty() ? "" : ", at " + launch.address);
}

std::string refusal_with(const std::string& variables, std::optional<int> gpus = {}) {
  return refusal([&] { launch_with(variables, gpus); });
}

const std::string alone = "0 of 1, 0 of 1 here";
const std::string mpirun =
    "OMPI_COMM_WORLD_RANK=2 OMPI_COMM_WORLD_SIZE=4 OMPI_COMM_WORLD_LOCAL_RANK=2 OMPI_COMM_WORLD_LOCAL_SIZE=4 "
    "PMIX_NAMESPACE=71 ";
const std::string hydra = "PMI_RANK=1 PMI_SIZE=2 MPI_LOCALRANKID=1 MPI_LOCALNRANKS=2 ";
const std::string torchrun =
    "TORCHELASTIC_RUN_ID=none RANK=5 WORLD_SIZE=8 LOCAL_RANK=1 LOCAL_WORLD_SIZE=4 MASTER_ADDR=first "
    "MASTER_PORT=1234 ";
const std::string sbatch = "SLURM_JOB_ID=9 SLURM_PROCID=0 SLURM_NTASKS=10 SLURM_LOCALID=0 SLURM_NODEID=0 ";
const std::string srun = sbatch +
                         "SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=10 SLURM_STEP_NODELIST=gpu[01-02],x2 "
                         "SLURM_STEP_TASKS_PER_NODE=4(x2),2 SLURM_PROCID=9 SLURM_NODEID=2 SLURM_LOCALID=1 ";
const std::string srun_by_node =
    srun + "SLURM_STEP_NUM_TASKS=3 SLURM_STEP_TASKS_PER_NODE=1(x3) SLURM_PROCID=2 SLURM_LOCALID=0 ";
const std::string second_node = "NNODES=2 NODE_RANK=1 MASTER_ADDR=first ";

TEST(Launch, WithNoLauncherTheGpusAreTheRanks) {
  EXPECT_EQ(place_with(""), alone);
  EXPECT_EQ(place_with("", 1), alone);
  EXPECT_EQ(place_with("", 4), "0 of 4, 0 of 4 here, to start, at 127.0.0.1");
  EXPECT_EQ(place_with(second_node, 4), "4 of 8, 0 of 4 here, to start, at first");
  EXPECT_EQ(place_with(second_node), "1 of 2, 0 of 1 here, at first");
}

TEST(Launch, EachLauncherIsRead) {
  EXPECT_EQ(place_with(mpirun), "2 of 4, 2 of 4 here, at 127.0.0.1");
  EXPECT_EQ(place_with(hydra), "1 of 2, 1 of 2 here, at 127.0.0.1");
  EXPECT_EQ(place_with(torchrun), "5 of 8, 1 of 4 here, at first");
  EXPECT_EQ(place_with(srun), "9 of 10, 1 of 2 here, at gpu01");
  EXPECT_EQ(place_with("RANK=1 WORLD_SIZE=3 MASTER_ADDR=[fd00::1]"), "1 of 3, some here, at fd00::1");
}

TEST(Launch, ABatchScriptOrAnAllocationsShellIsOneProcess) {
  EXPECT_EQ(place_with(sbatch), alone);
  EXPECT_EQ(place_with(srun + "SLURM_STEP_ID=4294967290"), alone);
  EXPECT_EQ(place_with(sbatch, 2), "0 of 2, 0 of 2 here, to start, at 127.0.0.1");
}

TEST(Launch, TheInnermostLauncherWins) {
  EXPECT_EQ(launch_with(srun + mpirun + torchrun).launcher, Launcher::torchrun);
  EXPECT_EQ(launch_with(srun + mpirun).launcher, Launcher::open_mpi);
  EXPECT_EQ(launch_with(srun + hydra).launcher, Launcher::mpich);
  EXPECT_EQ(launch_with(srun + "PMI_RANK=9 PMI_SIZE=10").launcher, Launcher::slurm);
  EXPECT_EQ(launch_with(srun_by_node + second_node).launcher, Launcher::slurm);
}

TEST(Launch, AWorldOfOneOptsOut) {
  EXPECT_EQ(place_with(srun + mpirun + second_node + "WORLD_SIZE=1"), alone);
  EXPECT_EQ(place_with(srun + "WORLD_SIZE=1", 2), "0 of 2, 0 of 2 here, to start, at 127.0.0.1");
}

TEST(Launch, GpusMultiplyOneProcessOnEachNodeAndMustAgreeWithSeveral) {
  EXPECT_EQ(place_with(srun_by_node, 8), "16 of 24, 0 of 8 here, to start, at gpu01");
  EXPECT_EQ(place_with(torchrun, 4), place_with(torchrun));
  EXPECT_EQ(place_with(torchrun, 1), place_with(torchrun));
  EXPECT_THAT(refusal_with(torchrun, 8), AllOf(HasSubstr("--gpus comes to 8"), HasSubstr("4 processes")));
  EXPECT_THAT(refusal_with("RANK=1 WORLD_SIZE=2 MASTER_ADDR=first", 8), HasSubstr("LOCAL_WORLD_SIZE=1"));
  EXPECT_EQ(place_with("RANK=1 WORLD_SIZE=2 MASTER_ADDR=first LOCAL_WORLD_SIZE=1", 8),
            "8 of 16, 0 of 8 here, to start, at first");
}

TEST(Launch, OneNodeKeepsToLoopbackWhateverItsName) {
  EXPECT_EQ(launch_with(mpirun + "MASTER_ADDR=first").address, "127.0.0.1");
  EXPECT_EQ(launch_with("NNODES=1 NODE_RANK=0 MASTER_ADDR=first", 2).address, "127.0.0.1");
}

TEST(Launch, SeveralNodesNeedTheAddressOfTheFirst) {
  EXPECT_THAT(refusal_with(mpirun + "OMPI_COMM_WORLD_SIZE=8"), HasSubstr("mpirun -x MASTER_ADDR="));
  EXPECT_THAT(refusal_with("NNODES=2 NODE_RANK=0"), HasSubstr("MASTER_ADDR is not set"));
  EXPECT_EQ(launch_with(srun + "MASTER_ADDR=first").address, "first");
}

TEST(Launch, ThePortIsBesideTheMasterPort) {
  EXPECT_EQ(launch_with(torchrun).port, 1235);
  EXPECT_EQ(launch_with(second_node, 8).port, 29501);
  EXPECT_EQ(launch_with(torchrun + "MASTER_PORT=65534").spare_ports, 0);
}

TEST(Launch, RanksOfOneJobAgreeOnItAndThoseOfAnotherDoNot) {
  const auto name_with = [](const std::string& variables) {
    const Launch launch = launch_with(variables);
    return std::pair(launch.port, launch.job);
  };
  EXPECT_EQ(name_with(mpirun), name_with(mpirun + "OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_LOCAL_RANK=0"));
  for (const auto& [one, change] :
       {std::pair(mpirun, "PMIX_NAMESPACE=72"), std::pair(srun, "SLURM_STEP_ID=1"),
        std::pair(torchrun, "MASTER_PORT=1235")}) {
    EXPECT_NE(name_with(one).first, name_with(one + change).first) << change;
    EXPECT_NE(name_with(one).second, name_with(one + change).second) << change;
  }
  EXPECT_EQ(launch_with("MASTER_PORT=1234", 2).port, 0);
  EXPECT_NE(launch_with("", 2).job, launch_with("", 2).job);
}

TEST(Launch, HydrasJobIsKnownByItsProxy) {
  std::array<int, 2> ends{};
  ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()), 0);
  const auto job_with = [](int end) { return launch_with(hydra + fmt::format("PMI_FD={}", end)).job; };
  const std::string job = job_with(ends[0]);
  EXPECT_EQ(job_with(ends[1]), job);
  for (const int end : ends) close(end);
  EXPECT_NE(job_with(ends[0]), job);
}

TEST(Launch, AStartedRankReadsWhatItsStarterWrote) {
  Launch launch = launch_with(srun_by_node, 8);
  ++launch.ranks.own;
  ++launch.on_node.own;
  EXPECT_EQ(place_with(variable_for(launch), 8), "17 of 24, 1 of 8 here, at gpu01");
  EXPECT_EQ(variable_for(launch_with(variable_for(launch), 8)), variable_for(launch));
}

TEST(Launch, VariablesThatMakeNoSenseAreRefusedByName) {
  for (const std::string change : {"RANK=8", "RANK=-1", "WORLD_SIZE=two", "WORLD_SIZE=0", "LOCAL_RANK=4",
                                   "LOCAL_WORLD_SIZE=9", "MASTER_PORT=65535", "MASTER_PORT=80x"}) {
    EXPECT_THAT(refusal_with(torchrun + change), HasSubstr(" " + change.substr(0, change.find('=')) + " is"));
  }
  EXPECT_THAT(refusal_with("NNODES=2"), HasSubstr("NODE_RANK is not set"));
  EXPECT_THAT(refusal_with("WORLD_SIZE=2"), HasSubstr("RANK is not set"));
  EXPECT_THAT(refusal_with("HONE_STARTED_RANK=1"), HasSubstr("Unset it"));
}

TEST(Slurm, TheFirstHostOfAListIsSpeltOut) {
  EXPECT_EQ(slurm::first_host("gpu[01-04,07],x2"), "gpu01");
  EXPECT_EQ(slurm::first_host("a-1,b[2-3]"), "a-1");
  EXPECT_EQ(slurm::first_host("r[3,5]n[008]-ib"), "r3n008-ib");
  EXPECT_EQ(slurm::first_host("gpu[01"), std::nullopt);
  EXPECT_EQ(slurm::first_host(""), std::nullopt);
}

TEST(Slurm, TheTasksOfANodeAreFoundAmongRepeats) {
  EXPECT_EQ(slurm::tasks_on_node("2,8(x3),4", 3), 8);
  EXPECT_EQ(slurm::tasks_on_node("2,8(x3),4", 4), 4);
  EXPECT_EQ(slurm::tasks_on_node("2,8(x3),4", 5), std::nullopt);
  EXPECT_EQ(slurm::tasks_on_node("8(x", 0), std::nullopt);
}

}  // namespace
}  // namespace hone::test
