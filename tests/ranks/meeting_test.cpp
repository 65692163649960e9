#include <gmock/gmock.h>

#include "base/process.h"
#include "base/system.h"
#include "ranks/job.h"
#include "ranks/roster.h"

namespace hone::test {
namespace {

using control::Kind;
using control::Link;
using testing::AllOf;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;

void do_nothing(Team& /*team*/) {}

// Once rank 0 has greeted it.
Link caller_at(const Launch& launch) {
  for (std::string cause;; sleep_for(0.002)) {
    Link link(Socket::connect(launch.address, launch.port, long_patience, cause));
    if (link.await(long_patience)) return link;
  }
}

TEST(Meeting, RanksMayStartInAnyOrder) {
  Job job(3);
  for (const int rank : {2, 1, 0}) {
    job.start(job.launch_of(rank), do_nothing);
    sleep_for(0.03);
  }
  EXPECT_THAT(job.statuses(), Each(0));
}

TEST(Meeting, RanksWorkOutTheirNodeIfTheLauncherDoesNotSay) {
  Job job(2, 2);
  for (const int rank : {0, 1}) {
    Launch launch = job.launch_of(rank);
    launch.knows_node = false;
    job.start(launch, [](Team& team) {
      report(fmt::format("{} of {}", team.launch().on_node.own, team.launch().on_node.count));
    });
  }
  EXPECT_THAT(job.printed(), ElementsAre("0 of 2", "1 of 2"));
}

TEST(Meeting, StrayConnectionsDoNoHarm) {
  Job job(2);
  const Launch first = job.launch_of(0);
  job.start(first, do_nothing);
  const Link silent = caller_at(first);
  caller_at(first).close();
  for (const std::string_view bytes :
       {std::string_view("GET / HTTP/1.1\r\n\r\n"), std::string_view("\0\0\0\0", 4),
        std::string_view("\3\0\0\0\1ab", 7), std::string_view("\1\0\0\0\1", 5)}) {
    Link stray = caller_at(first);
    EXPECT_EQ(stray.socket().send(bytes), bytes.size());
    EXPECT_FALSE(stray.await(long_patience) || stray.is_open());
  }
  job.start(job.launch_of(1), do_nothing);
  EXPECT_THAT(job.statuses(), Each(0));
  EXPECT_THAT(job.printed(), Each(""));
}

TEST(Meeting, TwoJobsThatWantOnePortKeepApart) {
  const ReservedPorts ports(2);
  Job job(2);
  const auto start = [&](const std::string& name, int rank) {
    Launch launch = job.launch_of(rank);
    launch.port = ports.first();
    launch.spare_ports = 1;
    launch.job = name;
    job.start(launch, [&](Team& team) { report(team.first_of("name", team.leads() ? "" : name)); });
    return launch;
  };
  caller_at(start("a", 0));
  start("b", 0);
  start("b", 1);
  EXPECT_EQ(job.printed_by(1), "b");
  start("a", 1);
  EXPECT_THAT(job.printed(), ElementsAre("a", "b", "b", "a"));
}

TEST(Meeting, APortThatIsTakenIsNamed) {
  Job job(2);
  Launch other = job.launch_of(0);
  other.job = "other";
  job.start(other, do_nothing);
  caller_at(other);
  job.start(job.launch_of(0), do_nothing);
  EXPECT_THAT(job.printed_by(1), AllOf(HasSubstr(std::to_string(other.port)), HasSubstr("MASTER_PORT")));
}

TEST(Meeting, AnotherVersionStopsTheRun) {
  Job job(2);
  const Launch first = job.launch_of(0);
  job.start(first, do_nothing);
  Link link = caller_at(first);
  link.send({Kind::hello, {"hone ranks", first.job, "1", "0.0.1", "2", "1", "far", "1", ""}});
  const std::optional<control::Frame> verdict = link.await(long_patience);
  link.close();
  ASSERT_TRUE(verdict);
  EXPECT_THAT(verdict->fields, ElementsAre("2", HasSubstr("rank 1 (on far) runs hone 0.0.1"), "1"));
  EXPECT_EQ(job.status_of(0), 2);
  EXPECT_THAT(job.printed_by(0), HasSubstr(fmt::format("runs hone {}", version())));
}

TEST(Meeting, AnotherNumberOfRanksStopsTheRun) {
  Job job(2);
  Launch other = job.launch_of(1);
  other.ranks.count = 3;
  for (const Launch& launch : {job.launch_of(0), other}) job.start(launch, do_nothing);
  EXPECT_THAT(job.statuses(), Each(2));
  EXPECT_THAT(job.printed(), ElementsAre(HasSubstr(here("rank 1") + " is one of 3 ranks"), ""));
}

TEST(Meeting, TwoProcessesOfOneRankStopTheRun) {
  for (const std::vector<int>& ranks : {std::vector{0, 1, 1}, std::vector{0, 0}}) {
    Job job(static_cast<int>(ranks.size()));
    for (const int rank : ranks) job.start(job.launch_of(rank), do_nothing);
    EXPECT_THAT(job.statuses(), Each(2));
    EXPECT_THAT(job.printed_by(0), HasSubstr(fmt::format("two processes are rank {}", ranks.back())));
  }
}

TEST(Meeting, RanksThatNeverComeAreNamed) {
  Job job(5);
  job.start(job.launch_of(0), do_nothing, 0.1);
  EXPECT_EQ(job.status_of(0), 1);
  EXPECT_THAT(job.printed_by(0),
              AllOf(HasSubstr("ranks 1 to 4 of 5 did not come"), HasSubstr("--ddp_timeout")));
}

TEST(Meeting, ARankSaysWhereItLookedForRankZero) {
  Job job(2);
  job.start(job.launch_of(1), do_nothing, 0.05);
  EXPECT_THAT(job.printed_by(0), HasSubstr(fmt::format("port {} of 127.0.0.1", job.launch_of(1).port)));
}

TEST(Roster, ANodesRanksNeedNotBeInARow) {
  const control::Roster roster{{0, "a", true}, {1, "b", true}, {2, "a"}, {3, "b"}, {4, "a", true}, {5, "a"}};
  EXPECT_THAT(control::nodes_of(roster), ElementsAre(0, 1, 0, 1, 4, 4));
  EXPECT_EQ(control::names_of(roster, {1, 2, 3}), "ranks 1 and 3 (on b) and rank 2 (on a)");
  EXPECT_EQ(control::numbers_of({1, 2, 4, 5, 6, 9}), "ranks 1, 2, 4 to 6 and 9");
}

}  // namespace
}  // namespace hone::test
