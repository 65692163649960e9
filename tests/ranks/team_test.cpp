#include "ranks/team.h"

#include <gmock/gmock.h>
#include <sched.h>

#include <csignal>
#include <thread>

#include "base/console.h"
#include "base/error.h"
#include "base/process.h"
#include "base/system.h"
#include "base/threads.h"
#include "base/words.h"
#include "ranks/job.h"

namespace hone::test {
namespace {

using testing::Each;
using testing::ElementsAre;

TEST(Team, OneRankAloneNeedsNoChannel) {
  Team team(Launch{}, {}, 1);
  EXPECT_THAT(team.exchange("names", "a"), ElementsAre("a"));
  EXPECT_EQ(team.first_of("names", "b"), "b");
  EXPECT_EQ(team.name_of(0), here("rank 0"));
  team.leave();
}

TEST(Team, AnExchangeGivesEveryRankAllTextsInOrder) {
  Job job(3);
  job.start_all(
      [](Team& team) { report(list_of(team.exchange("names", std::string(team.ranks().own, 'x')))); });
  EXPECT_THAT(job.statuses(), Each(0));
  EXPECT_THAT(job.printed(), Each(", x and xx"));
}

TEST(Team, ATextMayBeLongAndHoldAnyBytes) {
  Job job(3);
  job.start_all([](Team& team) {
    const auto text_of = [](int rank) { return std::string(3 << 20, static_cast<char>(-rank)) + '\n'; };
    const std::vector<std::string> texts = team.exchange("long", text_of(team.ranks().own));
    expect(texts == std::vector{text_of(0), text_of(1), text_of(2)}, "the texts as they were sent");
  });
  EXPECT_THAT(job.statuses(), Each(0));
}

TEST(Team, FirstOfGivesTheLowestRanksTextAtEveryStep) {
  Job job(4);
  job.start_all([](Team& team) {
    for (int step = 0; step < 200; ++step) {
      const int first = step % 5;
      const int own = team.ranks().own;
      const std::string text = team.first_of("step", own >= first ? std::to_string(own) : "");
      expect(text == (first < 4 ? std::to_string(first) : ""), "the first text");
    }
  });
  EXPECT_THAT(job.statuses(), Each(0));
}

TEST(Team, ThreadsWaitOnDifferentTopicsAtOnce) {
  Job job(2);
  job.start_all([](Team& team) {
    if (team.leads()) {
      const std::jthread other([&] { team.meet("a"); });
      team.meet("b");
    } else {
      team.meet("b");
      team.meet("a");
    }
  });
  EXPECT_THAT(job.statuses(), Each(0));
}

TEST(Team, OnlyRankZeroSpeaksAndEachWarningIsPrintedOnce) {
  Job job(3);
  job.start_all([](Team& team) {
    console::say("loading");
    if (team.leads()) console::warn("of all");
    team.meet("warned");
    console::warn("of all");
    if (team.ranks().own == 2) console::warn("of one");
  });
  EXPECT_THAT(job.printed(),
              ElementsAre("loading\nwarning: of all\nwarning: " + here("rank 2") + ": of one\n", "", ""));
}

TEST(Team, RanksThatShareCoresDivideThem) {
  const auto threads_on = [](int nodes) {
    Job job(2, nodes);
    job.start_all([](Team&) { report(std::to_string(thread_count())); });
    return job.printed();
  };
  EXPECT_THAT(threads_on(1), Each(std::to_string(std::max(available_cores() / 2, 1))));
  EXPECT_THAT(threads_on(2), Each(std::to_string(available_cores())));
}

TEST(Team, ARankWithCoresOfItsOwnKeepsThem) {
  Job job(2);
  const Job::Work work = [](Team&) { report(std::to_string(thread_count())); };
  cpu_set_t all{};
  cpu_set_t one{};
  sched_getaffinity(0, sizeof(all), &all);
  CPU_SET(sched_getcpu(), &one);
  job.start(job.launch_of(0), work);
  sched_setaffinity(0, sizeof(one), &one);
  job.start(job.launch_of(1), work);
  sched_setaffinity(0, sizeof(all), &all);
  EXPECT_THAT(job.printed(), ElementsAre(std::to_string(available_cores()), "1"));
}

// The ranks that a first rank starts run the calling test again, and go no further than this.
std::vector<std::string> work_if_started(const Job::Work& work) {
  const testing::TestInfo& test = *testing::UnitTest::GetInstance()->current_test_info();
  if (environment("HONE_STARTED_RANK")) {
    Team team(read_launch(8), {}, long_patience);
    work(team);
    team.leave();
    exit_at_once(0);
  }
  return {fmt::format("--gtest_filter={}.{}", test.test_suite_name(), test.name())};
}

Launch first_of_node(const Job& job, int rank) {
  Launch launch = job.launch_of(rank);
  launch.starts_node = true;
  if (launch.on_node.count == launch.ranks.count) launch.port = 0;
  return launch;
}

TEST(Team, TheFirstRankOfEachNodeStartsTheOthers) {
  const Job::Work work = [](Team& team) {
    const Launch& launch = team.launch();
    const auto places = team.exchange("places", fmt::format("{}/{}", launch.ranks.own, launch.on_node.own));
    if (launch.starts_node) report(list_of(places));
  };
  const std::vector<std::string> arguments = work_if_started(work);
  Job job(4, 2);
  for (const int rank : {2, 0}) job.start(first_of_node(job, rank), work, long_patience, arguments);
  EXPECT_THAT(job.statuses(), Each(0));
  EXPECT_THAT(job.printed(), Each("0/0, 1/1, 2/0 and 3/1"));
}

TEST(Team, TheDeathOfAStartedRankIsToldWithItsCause) {
  const Job::Work work = [](Team& team) {
    team.meet("start");
    if (team.ranks().own == 1) raise(SIGKILL);
  };
  const std::vector<std::string> arguments = work_if_started(work);
  Job job(3);
  job.start(first_of_node(job, 0), work, long_patience, arguments);
  EXPECT_EQ(job.status_of(0), 1);
  EXPECT_EQ(job.printed_by(0), "error: " + here("rank 1") + " died: signal 9 (Killed)\n");
}

TEST(Team, AStartedRankThatEndsBeforeMeetingIsNotWaitedFor) {
  if (environment("HONE_STARTED_RANK")) exit_at_once(7);
  Job job(2);
  job.start(first_of_node(job, 0), {}, long_patience, work_if_started({}));
  EXPECT_EQ(job.status_of(0), 1);
  EXPECT_EQ(job.printed_by(0), "error: " + here("rank 1") + " died at the start: exit status 7\n");
}

}  // namespace
}  // namespace hone::test
